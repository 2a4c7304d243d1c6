//! Reads and writes PNG files for the examples.
#![allow(dead_code, reason = "each example uses a part")]

use std::error::Error;
use std::fmt;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

pub type Outcome<T = ()> = Result<T, Message>;

/// Any error, as the text that `main` prints.
pub struct Message(String);

impl<E: fmt::Display> From<E> for Message {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The first argument of the call, or else `default`.
pub fn output_or(default: &str) -> PathBuf {
    std::env::args_os().nth(1).map_or(default.into(), PathBuf::from)
}

/// A header can claim any size, so a picture of more pixels than this is refused before memory is set aside for it.
const MOST_PIXELS: u64 = 1 << 27;

/// Rows of red, green, blue and alpha, each from 0 to 1.
pub struct Image {
    pub width: usize,
    pub pixels: Vec<[f32; 4]>,
}

impl Image {
    /// Reads a PNG file of any colour type and depth.
    pub fn open(path: &Path) -> Outcome<Self> {
        Self::decode(path).map_err(|cause| format!("{}: cannot read it as a PNG: {cause}", path.display()).into())
    }

    /// Writes a PNG file with 8 bits for each channel, and says so.
    pub fn save(&self, path: &Path) -> Outcome {
        fs::write(path, self.encode()?).map_err(|cause| format!("{}: cannot write it: {cause}", path.display()))?;
        println!("wrote {}", path.display());
        Ok(())
    }

    fn decode(path: &Path) -> Result<Self, Box<dyn Error>> {
        let mut decoder = png::Decoder::new(BufReader::new(File::open(path)?));
        // Palettes and depths below 8 bits are expanded.
        decoder.set_transformations(png::Transformations::EXPAND);
        let mut reader = decoder.read_info()?;
        let (width, height) = reader.info().size();
        let size = reader.output_buffer_size().filter(|_| u64::from(width) * u64::from(height) <= MOST_PIXELS);
        let mut bytes = vec![0; size.ok_or_else(|| format!("{width} x {height} pixels are too many"))?];
        let frame = reader.next_frame(&mut bytes)?;

        let bytes = &bytes[..frame.buffer_size()];
        let samples: Vec<f32> = match frame.bit_depth {
            png::BitDepth::Sixteen => {
                bytes.as_chunks().0.iter().map(|&pair| f32::from(u16::from_be_bytes(pair)) / 65535.0).collect()
            }
            _ => bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect(),
        };
        let pixels = samples.chunks_exact(frame.color_type.samples()).map(|pixel| match *pixel {
            [gray] => [gray, gray, gray, 1.0],
            [gray, alpha] => [gray, gray, gray, alpha],
            [red, green, blue] => [red, green, blue, 1.0],
            _ => [pixel[0], pixel[1], pixel[2], pixel[3]],
        });
        Ok(Self { width: frame.width as usize, pixels: pixels.collect() })
    }

    fn encode(&self) -> Result<Vec<u8>, png::EncodingError> {
        let samples: Vec<u8> = self.pixels.as_flattened().iter().map(|sample| (sample * 255.0).round() as u8).collect();
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, (self.pixels.len() / self.width) as u32);
        encoder.set_color(png::ColorType::Rgba);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&samples)?;
        writer.finish()?;
        Ok(file)
    }
}
