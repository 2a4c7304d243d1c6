//! Where the windows of an image lie, if the channels of each pixel are neighbours in memory. A matrix is an image with
//! no axes, whose rows are its windows.

use std::ops::Range;

use smallvec::SmallVec;

use crate::layout::Layout;
use crate::nn::window::Slide;

type PerAxis<T> = SmallVec<[T; 3]>;

#[derive(Clone, Copy)]
struct Axis {
    slide: Slide,
    /// The pixels along it, the distance between them, and the windows.
    len: usize,
    stride: isize,
    count: usize,
}

impl Axis {
    fn first_pixel(&self, window: usize) -> isize {
        (window * self.slide.stride).wrapping_sub(self.slide.padding[0]) as isize
    }

    /// The taps of a window that fall on the image, or at most so far before and after it.
    fn taps(&self, window: usize, [before, after]: [usize; 2]) -> Range<usize> {
        let reaching = |pixel: isize| {
            ((pixel - self.first_pixel(window)).max(0) as usize).div_ceil(self.slide.dilation).min(self.slide.size)
        };
        reaching(-(before as isize))..reaching((self.len + after) as isize)
    }

    /// The end of the windows from this one on that have the same taps, as far as those are all.
    fn stretch_end(&self, window: usize) -> usize {
        let last_start = (self.len + self.slide.padding[0]).checked_sub(self.slide.extent());
        let end = last_start.filter(|_| self.first_pixel(window) >= 0).map_or(0, |start| start / self.slide.stride + 1);
        end.clamp(window + 1, self.count)
    }
}

/// Windows that follow each other along the last axis, and have the same taps on the image.
pub(crate) struct Stretch {
    /// Their numbers, counted through the batch.
    pub windows: Range<usize>,
    /// Where the first tap of the first would lie, which may be outside the image; and the distance to the next one's.
    pub start: isize,
    pub step: isize,
    /// Whether every tap is on the image.
    pub is_whole: bool,
    /// The first one's index along each axis.
    place: PerAxis<usize>,
}

#[derive(Clone)]
pub(crate) struct Windows {
    axes: PerAxis<Axis>,
    offset: usize,
    /// The images, and the distance between them.
    batch: (usize, isize),
    /// The channels that a window takes of each pixel.
    pub depth: usize,
}

impl Windows {
    /// For `[batch, channels, ..]` with so many windows along each of its other axes.
    pub fn new(image: &Layout, slides: &[Slide], counts: &[usize]) -> Self {
        let axis = |at: usize| Axis {
            slide: slides[at],
            len: image.shape[2 + at],
            stride: image.strides[2 + at],
            count: counts[at],
        };
        Self {
            axes: (0..slides.len()).map(axis).collect(),
            offset: image.offset,
            batch: (image.shape[0], image.strides[0]),
            depth: image.shape[1],
        }
    }

    /// The rows of a dense matrix.
    pub fn rows(count: usize, len: usize) -> Self {
        Self { axes: PerAxis::new(), offset: 0, batch: (count, len as isize), depth: len }
    }

    /// With only these channels.
    pub fn of_channels(&self, channels: Range<usize>) -> Self {
        Self { offset: self.offset + channels.start, depth: channels.len(), ..self.clone() }
    }

    pub fn count(&self) -> usize {
        self.axes.iter().fold(self.batch.0, |count, axis| count * axis.count)
    }

    /// The windows along the last axis.
    pub fn line(&self) -> usize {
        self.axes.last().map_or(1, |axis| axis.count)
    }

    /// The elements of a window.
    pub fn terms(&self) -> usize {
        self.axes.iter().fold(self.depth, |terms, axis| terms * axis.slide.size)
    }

    /// A whole window as runs of neighbouring elements: their one length, and the distance of each from the first.
    pub fn runs(&self) -> (usize, Vec<isize>) {
        let (mut len, mut offsets) = (self.depth, vec![0]);
        for Axis { slide, stride, .. } in self.axes.iter().rev().filter(|axis| axis.slide.size > 1) {
            let step = stride.wrapping_mul(slide.dilation as isize);
            if offsets.len() == 1 && step == len as isize {
                len *= slide.size;
            } else {
                offsets = (0..slide.size as isize)
                    .flat_map(|tap| offsets.iter().map(move |offset| tap.wrapping_mul(step).wrapping_add(*offset)))
                    .collect();
            }
        }
        (len, offsets)
    }

    /// The distances from a window's first tap of those that no earlier window has, if the taps are not dilated.
    pub fn fresh_taps(&self) -> SmallVec<[isize; 4]> {
        self.axes.iter().fold(SmallVec::from_slice(&[0]), |offsets, Axis { slide, stride, .. }| {
            let taps = || slide.size.saturating_sub(slide.stride.min(2))..slide.size;
            offsets
                .iter()
                .flat_map(|offset| {
                    taps().map(move |tap| offset.wrapping_add(stride.wrapping_mul((tap * slide.dilation) as isize)))
                })
                .take(8)
                .collect()
        })
    }

    /// Gives `visit` the stretches that cover `windows`.
    #[inline]
    pub fn for_each_stretch(&self, windows: Range<usize>, visit: &mut dyn FnMut(&Stretch)) {
        let (mut place, mut image) = (PerAxis::from_elem(0, self.axes.len()), windows.start);
        for (index, axis) in place.iter_mut().zip(&self.axes).rev() {
            (*index, image) = (image % axis.count, image / axis.count);
        }
        let Some(last) = self.axes.last() else {
            let start = self.offset as isize + image as isize * self.batch.1;
            return visit(&Stretch { windows, start, step: self.batch.1, is_whole: true, place });
        };
        let step = last.stride.wrapping_mul(last.slide.stride as isize);
        let mut stretch = Stretch { windows: windows.start..windows.start, start: 0, step, is_whole: true, place };
        while stretch.windows.end < windows.end {
            let (first, column) = (stretch.windows.end, stretch.place[self.axes.len() - 1]);
            stretch.windows = first..windows.end.min(first + last.stretch_end(column) - column);
            (stretch.start, stretch.is_whole) = (self.offset as isize + image as isize * self.batch.1, true);
            for (axis, &index) in self.axes.iter().zip(&stretch.place) {
                let pixel = axis.first_pixel(index);
                stretch.start = stretch.start.wrapping_add(pixel.wrapping_mul(axis.stride));
                stretch.is_whole &= pixel >= 0 && pixel as usize + axis.slide.extent() <= axis.len;
            }
            visit(&stretch);
            let mut carry = stretch.windows.len();
            for (index, axis) in stretch.place.iter_mut().zip(&self.axes).rev() {
                (*index, carry) = if *index + carry == axis.count { (0, 1) } else { (*index + carry, 0) };
            }
            image += carry;
        }
    }

    /// Sets `taps` to those of `stretch` that are on the image: the number of each, and its distance from the first tap.
    pub fn list_taps(&self, stretch: &Stretch, taps: &mut Vec<(usize, isize)>) {
        taps.clear();
        taps.push((0, 0));
        for (axis, &index) in self.axes.iter().zip(&stretch.place) {
            let (earlier, own, step) =
                (taps.len(), axis.taps(index, [0; 2]), axis.stride.wrapping_mul(axis.slide.dilation as isize));
            for at in 0..earlier {
                let (number, offset) = taps[at];
                taps.extend(
                    own.clone().map(|tap| {
                        (number * axis.slide.size + tap, offset.wrapping_add(step.wrapping_mul(tap as isize)))
                    }),
                );
            }
            taps.drain(..earlier);
        }
    }

    /// The taps of `stretch` that are on the image, or on so much of the padding along each axis.
    pub fn count_taps(&self, stretch: &Stretch, counted: &[[usize; 2]]) -> usize {
        self.axes
            .iter()
            .zip(&stretch.place)
            .zip(counted)
            .map(|((axis, &index), &beyond)| axis.taps(index, beyond).len())
            .product()
    }

    /// Copies the `taps` of the window at `start` to their places in `patch`.
    #[inline(always)]
    pub fn copy_taps<T: Copy>(&self, image: &[T], start: isize, taps: &[(usize, isize)], patch: &mut [T]) {
        let mut rest = taps;
        while let [(number, offset), ..] = *rest {
            let is_next = |&(later, tap): &(usize, &(usize, isize))| {
                *tap == (number + later, offset.wrapping_add((later * self.depth) as isize))
            };
            let count = rest.iter().enumerate().take_while(is_next).count();
            let (from, len) = (start.wrapping_add(offset) as usize, count * self.depth);
            patch[number * self.depth..][..len].copy_from_slice(&image[from..][..len]);
            rest = &rest[count..];
        }
    }
}

impl Stretch {
    /// Where the first tap of each window would lie.
    #[inline(always)]
    pub fn starts(&self) -> impl Iterator<Item = isize> + use<> {
        let Self { start, step, .. } = *self;
        (0..self.windows.len() as isize).map(move |window| start.wrapping_add(window.wrapping_mul(step)))
    }
}
