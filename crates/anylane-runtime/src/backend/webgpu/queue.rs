//! Submits work, and proves that it was done.
//!
//! When the system ends a command buffer for taking too long, Metal's goes on as if it had finished. So each
//! submission ends by adding one to a counter on the device, and each wait reads the counter back.

use std::mem::MaybeUninit;
use std::sync::{Mutex, mpsc};

use anylane_core::Result;
use wgpu::BufferUsages;

use super::checked::{self, CheckedDevice, Status};
use crate::sync::lock;

/// A caller that never reads is made to wait after this many submissions, which bounds their memory.
const DEPTH: u32 = 256;
const COUNTER_BYTES: usize = 4;

/// WebGPU copies and binds whole words.
pub(crate) fn in_words(bytes: usize) -> u64 {
    bytes.next_multiple_of(4) as u64
}

pub(crate) fn buffer(device: &wgpu::Device, bytes: usize, usage: BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size: in_words(bytes.max(1)),
        usage,
        mapped_at_creation: false,
    })
}

pub(crate) fn shader(source: String) -> wgpu::ShaderModuleDescriptor<'static> {
    wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) }
}

pub(crate) fn pipeline(
    device: &wgpu::Device,
    module: &wgpu::ShaderModule,
    layout: Option<&wgpu::PipelineLayout>,
) -> wgpu::ComputePipeline {
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout,
        module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    })
}

pub(crate) fn run(
    encoder: &mut wgpu::CommandEncoder,
    pipeline: &wgpu::ComputePipeline,
    bindings: &wgpu::BindGroup,
    groups: u32,
) {
    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
    pass.set_pipeline(pipeline);
    pass.set_bind_group(0, bindings, &[]);
    pass.dispatch_workgroups(groups, 1, 1);
}

/// A shader of one invocation, which works on one word.
pub(crate) struct OneWord {
    pub word: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
}

impl OneWord {
    pub fn new(device: &wgpu::Device, body: &str) -> Self {
        let word = buffer(device, 4, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> word: u32; @compute @workgroup_size(1) fn main() {{ {body} }}"
        );
        let pipeline = pipeline(device, &device.create_shader_module(shader(source)), None);
        let entries = &[wgpu::BindGroupEntry { binding: 0, resource: word.as_entire_binding() }];
        let layout = &pipeline.get_bind_group_layout(0);
        let bindings = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
        Self { word, pipeline, bindings }
    }

    pub fn run(&self, encoder: &mut wgpu::CommandEncoder) {
        run(encoder, &self.pipeline, &self.bindings, 1);
    }
}

pub(crate) struct Queue {
    pub device: CheckedDevice,
    pub raw: wgpu::Queue,
    counter: OneWord,
    /// The number of submissions. Its lock also keeps a kernel's uniforms and their dispatch together.
    pub submitted: Mutex<u32>,
}

impl Queue {
    pub fn new(device: CheckedDevice, raw: wgpu::Queue) -> Result<Self> {
        let counter = device.capture(|device| OneWord::new(device, "word += 1u;"))?;
        Ok(Self { device, raw, counter, submitted: Mutex::new(0) })
    }

    /// Submits what the two closures record before and after the increment, and gives what the counter will then be.
    fn submit_counted(
        &self,
        before: impl FnOnce(&mut wgpu::CommandEncoder),
        after: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<u32> {
        let mut submitted = lock(&self.submitted);
        let accepted = self.device.capture(|device| {
            let mut encoder = device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
            before(&mut encoder);
            self.counter.run(&mut encoder);
            after(&mut encoder);
            self.raw.submit([encoder.finish()])
        })?;
        if accepted.is_none() {
            // The notice of a lost device comes only with a wait.
            return self.idle().and(Err(checked::error(Status::Internal, "the queue refused the work")));
        }
        *submitted = submitted.wrapping_add(1);
        Ok(*submitted)
    }

    pub fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<()> {
        if self.submit_counted(record, |_| ())?.is_multiple_of(DEPTH) { self.idle() } else { Ok(()) }
    }

    /// Waits for the device, without asking what became of the work.
    pub fn idle(&self) -> Result<()> {
        // `wgpu::Device::poll` panics on a lost device, and the layer below it does not.
        let polled = self.device.raw.as_core().map(|core| core.poll(wgpu::wgt::PollType::wait_indefinitely()));
        polled.transpose().map_or_else(|cause| Err(self.device.lose(cause)), |_| self.device.check())
    }

    /// Waits for all work, checks that none was dropped, and fills `bytes` from `source` at its offset.
    pub fn fetch<'a>(
        &self,
        source: Option<(&wgpu::Buffer, u64)>,
        bytes: &'a mut [MaybeUninit<u8>],
    ) -> Result<&'a [u8]> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging = self.device.capture(|device| buffer(device, COUNTER_BYTES + bytes.len(), usage))?;
        let (sender, mapped) = mpsc::channel();
        let copy = |encoder: &mut wgpu::CommandEncoder| {
            if let Some((source, offset)) = source {
                encoder.copy_buffer_to_buffer(source, offset, &staging, COUNTER_BYTES as u64, in_words(bytes.len()));
            }
        };
        let expected = self.submit_counted(copy, |encoder| {
            encoder.copy_buffer_to_buffer(&self.counter.word, 0, &staging, 0, COUNTER_BYTES as u64);
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |outcome| _ = sender.send(outcome));
        })?;
        self.idle()?;
        // Another thread's wait may be the one that runs the callback.
        mapped.recv().map_err(|cause| self.device.lose(cause))?.map_err(|cause| self.device.lose(cause))?;
        let view = staging.get_mapped_range(..).map_err(|cause| self.device.lose(cause))?;
        if view[..COUNTER_BYTES] != expected.to_le_bytes() {
            return Err(self.device.lose("some work was cut short, as happens when the system resets a busy GPU"));
        }
        Ok(bytes.write_copy_of_slice(&view[COUNTER_BYTES..][..bytes.len()]))
    }
}
