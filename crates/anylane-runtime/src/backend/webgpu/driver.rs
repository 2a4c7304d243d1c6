//! An open WebGPU device.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::sync::{Mutex, PoisonError, mpsc};

use anylane_codegen::wgsl::{self, Features};
use anylane_core::{Error, Result};
use anylane_kernel::ir::Program;
use wgpu::{BufferBindingType, BufferUsages};

use super::faults::{self, Faults, Status};
use crate::Executor;
use crate::backend::{Binding, Compiled, Dispatch, Driver, Handle, Limits, downcast};

/// Copies to and from the host go through staging memory in pieces of this size.
const STAGING_BYTES: usize = 32 << 20;
/// A caller that never reads is made to wait once it is this many submissions ahead, which bounds their memory.
const QUEUE_DEPTH: usize = 64;

pub(super) struct WebGpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    features: Features,
    faults: Faults,
    /// The latest submissions. Its lock keeps a kernel's uniforms and their dispatch together.
    submitted: Mutex<VecDeque<wgpu::SubmissionIndex>>,
}

struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    uniforms: wgpu::Buffer,
    group_size: u32,
}

/// WebGPU copies and binds whole words.
fn in_words(bytes: usize) -> u64 {
    bytes.next_multiple_of(4) as u64
}

impl WebGpu {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, features: Features) -> Self {
        Self { faults: Faults::watch(&device), device, queue, features, submitted: Mutex::default() }
    }

    fn buffer(&self, bytes: usize, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: in_words(bytes.max(1)),
            usage,
            mapped_at_creation: false,
        })
    }

    fn submit(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<wgpu::SubmissionIndex> {
        let mut submitted = self.submitted.lock().unwrap_or_else(PoisonError::into_inner);
        let index = self.faults.capture(&self.device, || {
            let mut encoder = self.device.create_command_encoder(&wgpu::CommandEncoderDescriptor::default());
            record(&mut encoder);
            self.queue.submit([encoder.finish()])
        })?;
        let index = index.ok_or_else(|| faults::error(Status::Internal, "the queue refused the work"))?;
        submitted.push_back(index.clone());
        let overdue = (submitted.len() > QUEUE_DEPTH).then(|| submitted.pop_front()).flatten();
        drop(submitted);
        overdue.map_or(Ok(()), |overdue| self.wait_for(Some(overdue))).map(|()| index)
    }

    fn wait_for(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let polled = self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None });
        self.faults.check()?;
        polled.map(drop).map_err(|cause| faults::error(Status::DeviceLost, cause))
    }
}

impl Driver for WebGpu {
    fn limits(&self) -> Limits {
        let limits = self.device.limits();
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX) & !3;
        Limits {
            buffer_bytes: size(limits.max_buffer_size),
            // Shaders address bytes with 32 bits.
            binding_bytes: size(
                limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(u32::MAX.into()),
            ),
            binding_alignment: limits.min_storage_buffer_offset_alignment as usize,
            groups: limits.max_compute_workgroups_per_dimension as usize,
            group_size: limits.max_compute_workgroup_size_x.min(limits.max_compute_invocations_per_workgroup) as usize,
            shared_bytes: limits.max_compute_workgroup_storage_size as usize,
            buffers: limits.max_storage_buffers_per_shader_stage as usize,
        }
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        Ok(Box::new(self.faults.capture(&self.device, || self.buffer(bytes, usage))?))
    }

    unsafe fn write(&self, storage: &Handle, bytes: &[u8]) -> Result<()> {
        let buffer: &wgpu::Buffer = downcast(storage)?;
        let mut previous = None;
        for (offset, piece) in (0..).step_by(STAGING_BYTES).zip(bytes.chunks(STAGING_BYTES)) {
            let (words, rest) = piece.split_at(piece.len() & !3);
            let submitted = self.submit(|_| {
                self.queue.write_buffer(buffer, offset, words);
                if !rest.is_empty() {
                    self.queue.write_buffer(buffer, offset + words.len() as u64, &[rest, &[0; 3]].concat()[..4]);
                }
            })?;
            previous.replace(submitted).map_or(Ok(()), |previous| self.wait_for(Some(previous)))?;
        }
        Ok(())
    }

    unsafe fn read(&self, storage: &Handle, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        let buffer: &wgpu::Buffer = downcast(storage)?;
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging = self.faults.capture(&self.device, || self.buffer(bytes.len().min(STAGING_BYTES), usage))?;
        let unreadable = |cause: &dyn std::fmt::Display| {
            faults::error(Status::DeviceLost, format_args!("the result cannot be read: {cause}"))
        };
        for (offset, piece) in (0..).step_by(STAGING_BYTES).zip(bytes.chunks_mut(STAGING_BYTES)) {
            let (size, (sender, mapped)) = (in_words(piece.len()), mpsc::channel());
            let submitted = self.submit(|encoder| {
                encoder.copy_buffer_to_buffer(buffer, offset, &staging, 0, size);
                encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, ..size, move |outcome| {
                    drop(sender.send(outcome))
                });
            })?;
            self.wait_for(Some(submitted))?;
            // Another thread's wait may be the one that runs the callback.
            mapped.recv().map_err(|cause| unreadable(&cause))?.map_err(|cause| unreadable(&cause))?;
            piece.write_copy_of_slice(
                &staging.get_mapped_range(..size).map_err(|cause| unreadable(&cause))?[..piece.len()],
            );
            staging.unmap();
        }
        self.faults.check()
    }

    unsafe fn copy(&self, from: &Handle, to: &Handle, bytes: usize) -> Result<()> {
        let (from, to) = (downcast(from)?, downcast(to)?);
        self.submit(|encoder| encoder.copy_buffer_to_buffer(from, 0, to, 0, in_words(bytes))).map(drop)
    }

    fn compile(&self, program: &Program) -> Result<Compiled> {
        let shader = wgsl::print(program, self.features).map_err(|cause| Error::argument("compile", cause))?;
        let limits = self.device.limits();
        for (what, needed, limit) in [
            ("configuration", shader.uniform_bytes as u64, limits.max_uniform_buffer_binding_size),
            ("workgroup memory", shader.shared_bytes as u64, limits.max_compute_workgroup_storage_size.into()),
        ] {
            if needed > limit {
                return Err(Error::limit(
                    "compile",
                    format_args!("the kernel's {what} takes {needed} bytes, over the device's limit of {limit}"),
                ));
            }
        }
        let storage = program.buffers.iter().map(|buffer| BufferBindingType::Storage { read_only: !buffer.writable });
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries: Vec<_> = (0..).zip([BufferBindingType::Uniform].into_iter().chain(storage)).map(entry).collect();
        let pipeline = self.faults.capture(&self.device, || {
            let layout = self
                .device
                .create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
            let layouts = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
            let source =
                wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(shader.source.into()) };
            // SAFETY: the printer guards every index and divisor itself, and each loop of the language has a bound.
            let module =
                unsafe { self.device.create_shader_module_trusted(source, wgpu::ShaderRuntimeChecks::unchecked()) };
            let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(&self.device.create_pipeline_layout(&layouts)),
                module: &module,
                entry_point: Some(wgsl::ENTRY),
                compilation_options: wgpu::PipelineCompilationOptions::default(),
                cache: None,
            });
            let uniforms = self.buffer(shader.uniform_bytes, BufferUsages::UNIFORM | BufferUsages::COPY_DST);
            Pipeline { pipeline, layout, uniforms, group_size: shader.group_size }
        })?;
        Ok(Compiled { handle: Box::new(pipeline), executor: Executor::Device, group_size: shader.group_size as usize })
    }

    unsafe fn dispatch(&self, dispatch: Dispatch<'_>) -> Result<()> {
        let kernel: &Pipeline = downcast(dispatch.kernel)?;
        let mut words = [dispatch.uniforms, &[dispatch.invocations]].concat();
        let mut entries = vec![wgpu::BindGroupEntry { binding: 0, resource: kernel.uniforms.as_entire_binding() }];
        for (binding, bound) in (1..).zip(dispatch.bindings) {
            let &Binding::Device { storage, offset, bytes, len } = bound else {
                return Err(Error::argument("launch", "internal error: host memory was bound on a GPU"));
            };
            let part = wgpu::BufferBinding {
                buffer: downcast(storage)?,
                offset: offset as u64,
                size: NonZeroU64::new(in_words(bytes)),
            };
            entries.push(wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(part) });
            words.push(len);
        }
        let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        let record = |encoder: &mut wgpu::CommandEncoder| {
            self.queue.write_buffer(&kernel.uniforms, 0, &bytes);
            let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &kernel.layout,
                entries: &entries,
            });
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
            pass.set_pipeline(&kernel.pipeline);
            pass.set_bind_group(0, &group, &[]);
            pass.dispatch_workgroups(dispatch.invocations.div_ceil(kernel.group_size), 1, 1);
        };
        self.submit(record).map(drop)
    }

    fn wait(&self) -> Result<()> {
        self.wait_for(None)
    }
}
