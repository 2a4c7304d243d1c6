//! An open WebGPU device.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::num::NonZeroU64;
use std::sync::Arc;

use anylane_codegen::wgsl::Features;
use anylane_core::{Error, ErrorExt, Result};
use wgpu::{BufferBindingType, BufferUsages};

use super::checked::CheckedDevice;
use super::queue::{self, Queue, in_words};
use super::storage::Storage;
use crate::Executor;
use crate::backend::{Compiled, Dispatch, Driver, Fault, Handle, Limits, downcast};
use crate::sync::lock;
use crate::traced::Traced;

/// Copies to and from the host go through staging memory in pieces of this size.
const STAGING_BYTES: usize = 32 << 20;

pub(crate) struct WebGpu {
    pub queue: Arc<Queue>,
    features: Features,
}

struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    uniforms: wgpu::Buffer,
    group_size: u32,
}

impl WebGpu {
    pub fn new(device: CheckedDevice, queue: wgpu::Queue) -> Result<Self> {
        let (info, granted) = (device.raw.adapter_info(), device.raw.features());
        let subgroup_sizes = (info.subgroup_min_size, info.subgroup_max_size);
        let features = Features {
            float64: granted.contains(wgpu::Features::SHADER_F64),
            int64: granted.contains(wgpu::Features::SHADER_INT64),
            wide_atomics: granted.contains(wgpu::Features::SHADER_INT64_ATOMIC_ALL_OPS),
            subgroups: granted.contains(wgpu::Features::SUBGROUP).then_some(subgroup_sizes),
        };
        let queue = Arc::new(Queue::new(device, queue)?);
        super::probe::check_loops(&queue).map(|()| Self { queue, features })
    }
}

impl Driver for WebGpu {
    fn limits(&self) -> Limits {
        let limits = self.queue.device.raw.limits();
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX) & !3;
        let buffer_bytes = size(limits.max_buffer_size);
        Limits {
            buffer_bytes,
            // Shaders address bytes with 32 bits.
            binding_bytes: size(limits.max_storage_buffer_binding_size.min(u32::MAX.into())).min(buffer_bytes),
            binding_alignment: limits.min_storage_buffer_offset_alignment as usize,
            groups: limits.max_compute_workgroups_per_dimension as usize,
            group_size: limits.max_compute_workgroup_size_x.min(limits.max_compute_invocations_per_workgroup) as usize,
            shared_bytes: limits.max_compute_workgroup_storage_size as usize,
            buffers: limits.max_storage_buffers_per_shader_stage as usize,
            dispatch_cost: crate::backend::WEAK_GPU_DISPATCH_COST,
        }
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = self.queue.device.capture(|device| queue::buffer(device, bytes, usage))?;
        Ok(Storage::handle(buffer, false, &self.queue))
    }

    unsafe fn write(&self, storage: &Handle, bytes: &[u8]) -> Result<()> {
        let buffer = Storage::buffer(storage)?;
        for (offset, piece) in (0..).step_by(STAGING_BYTES).zip(bytes.chunks(STAGING_BYTES)) {
            if offset > 0 {
                self.queue.idle()?;
            }
            let (words, rest) = piece.split_at(piece.len() & !3);
            self.queue.submit(|_| {
                self.queue.raw.write_buffer(buffer, offset, words);
                if !rest.is_empty() {
                    self.queue.raw.write_buffer(buffer, offset + words.len() as u64, &[rest, &[0; 3]].concat()[..4]);
                }
            })?;
        }
        Ok(())
    }

    unsafe fn read(&self, storage: &Handle, bytes: &mut [MaybeUninit<u8>]) -> Result<()> {
        let buffer = Storage::buffer(storage)?;
        let mut pieces = (0..).step_by(STAGING_BYTES).zip(bytes.chunks_mut(STAGING_BYTES));
        pieces.try_for_each(|(offset, piece)| self.queue.fetch(Some((buffer, offset)), piece).map(drop))
    }

    unsafe fn copy(&self, from: &Handle, to: &Handle, bytes: usize) -> Result<()> {
        let (from, to) = (Storage::buffer(from)?, Storage::buffer(to)?);
        self.queue.submit(|encoder| encoder.copy_buffer_to_buffer(from, 0, to, 0, in_words(bytes)))
    }

    fn compile(&self, traced: &Traced) -> Result<Compiled> {
        let shader = traced.wgsl(self.features).map_err(|cause| anylane_kernel::trace::refusal("compile", &cause))?;
        let limits = self.queue.device.raw.limits();
        for (what, needed, limit) in [
            ("configuration", shader.uniform_bytes as u64, limits.max_uniform_buffer_binding_size),
            ("workgroup memory", shader.shared_bytes as u64, limits.max_compute_workgroup_storage_size.into()),
        ] {
            if needed > limit {
                let cause =
                    format_args!("the kernel's {what} takes {needed} bytes, over the device's limit of {limit}");
                return Err(Error::limit("compile", cause));
            }
        }
        let storage =
            traced.program.buffers.iter().map(|buffer| BufferBindingType::Storage { read_only: !buffer.writable });
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        };
        let entries = &Vec::from_iter((0..).zip([BufferBindingType::Uniform].into_iter().chain(storage)).map(entry));
        let pipeline = self.queue.device.capture(|device| {
            let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
            let layouts = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
            let (source, checks) = (queue::shader(shader.source), wgpu::ShaderRuntimeChecks::unchecked());
            // SAFETY: the printer guards every index and divisor itself, and each loop of the language has a bound.
            let module = unsafe { device.create_shader_module_trusted(source, checks) };
            let pipeline = queue::pipeline(device, &module, Some(&device.create_pipeline_layout(&layouts)));
            let uniforms = queue::buffer(device, shader.uniform_bytes, BufferUsages::UNIFORM | BufferUsages::COPY_DST);
            Pipeline { pipeline, layout, uniforms, group_size: shader.group_size }
        })?;
        Ok(Compiled {
            handle: Box::new(pipeline),
            executor: Executor::Device,
            group_size: shader.group_size as usize,
            cost: Some(shader.cost),
        })
    }

    unsafe fn dispatch(&self, dispatch: Dispatch<'_>) -> Result<()> {
        let kernel: &Pipeline = downcast(dispatch.kernel)?;
        let mut entries = vec![wgpu::BindGroupEntry { binding: 0, resource: kernel.uniforms.as_entire_binding() }];
        for (binding, part) in (1..).zip(dispatch.parts()) {
            let (storage, bytes) = part?;
            let part = wgpu::BufferBinding {
                buffer: Storage::buffer(storage)?,
                offset: bytes.start as u64,
                size: NonZeroU64::new(in_words(bytes.len())),
            };
            entries.push(wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(part) });
        }
        let bytes: Vec<u8> = dispatch.words().into_iter().flat_map(u32::to_le_bytes).collect();
        let bindings = wgpu::BindGroupDescriptor { label: None, layout: &kernel.layout, entries: &entries };
        self.queue.submit(|encoder| {
            self.queue.raw.write_buffer(&kernel.uniforms, 0, &bytes);
            let group = self.queue.device.raw.create_bind_group(&bindings);
            queue::run(encoder, &kernel.pipeline, &group, dispatch.invocations.div_ceil(kernel.group_size));
        })
    }

    fn wait(&self) -> Result<()> {
        self.queue.fetch(None, &mut []).map(drop)
    }

    fn inject(&self, fault: Fault) {
        match fault {
            Fault::DeviceLost => self.queue.device.raw.destroy(),
            Fault::WorkDropped => *lock(&self.queue.submitted) += 1,
        }
    }
}
