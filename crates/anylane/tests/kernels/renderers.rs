//! `glam`'s vectors in kernels, and sessions on a `wgpu` device of the caller's.

use anylane::kernel::{Function, Val};
use anylane::prelude::*;
use glam::{IVec2, Vec3, Vec3A, Vec4};
use wgpu::BufferUsages;

use crate::support::{Executor, assert_refused, assert_same};

on!(vectors_are_elements: serial, skylake, simulator, webgpu, opencl, cuda);
on!(a_renderers_device_and_buffers: webgpu);

fn vectors_are_elements(executor: &Executor) -> Result<()> {
    let tight: Vec<_> = (0..37).map(|n| Vec3::new(n as f32, 2.0, -3.0 * n as f32)).collect();
    let padded: Vec<_> = tight.iter().map(|&v| Vec3A::from(v) + 1.0).collect();
    let function = Function::map_with(|axis: Val<Vec3A>, (a, b): (Val<Vec3>, Val<Vec3A>)| {
        let cell = Val::<IVec2>::from(anylane::kernel::vec2(a.x, b.z).cast::<i32>());
        (b.cross(axis) * 2.0 + Vec3A::Y, a.dot(Vec3::ONE), cell - 1)
    });
    let axis = Vec3A::new(1.0, -2.0, 4.0);
    let (crosses, dots, cells) = function.run_with(executor, (&tight, &padded), &axis)?;
    assert_same(&crosses, padded.iter().map(|b| b.cross(axis) * 2.0 + Vec3A::Y));
    assert_same(&dots, tight.iter().map(|a| a.dot(Vec3::ONE)));
    assert_same(&cells, tight.iter().zip(&padded).map(|(a, b)| IVec2::new(a.x as i32, b.z as i32) - 1));
    let units = Function::map(|v: Val<Vec4>| v.normalize()).run(executor, &[Vec4::new(0.0, 3.0, 0.0, -4.0)])?;
    assert!(units[0].abs_diff_eq(Vec4::new(0.0, 0.6, 0.0, -0.8), 1e-6));
    Ok(())
}

fn a_renderers_device_and_buffers(executor: &Executor) -> Result<()> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let open = || {
        let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
        pollster::block_on(adapter.request_device(&Default::default())).unwrap()
    };
    let buffer = |device: &wgpu::Device, size, usage| {
        device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    };
    let ((device, queue), usage) = (open(), BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    let (session, vertices) =
        (Session::builder().open_on_wgpu(&device, &queue)?, buffer(&device, 16, usage | BufferUsages::VERTEX));
    queue.write_buffer(&vertices, 0, &[1u32, 2, 3, 4].map(u32::to_le_bytes).concat());
    let tripled = Function::map(|x: Val<u32>| x * 3).run(&session, &Buffer::<u32>::from_wgpu(&session, &vertices)?)?;

    // The renderer reads the result by itself, after our work in its queue.
    let (staging, mut encoder) = (
        buffer(&device, 16, BufferUsages::MAP_READ | BufferUsages::COPY_DST),
        device.create_command_encoder(&Default::default()),
    );
    encoder.copy_buffer_to_buffer(tripled.as_wgpu()?, 0, &staging, 0, 16);
    encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., Result::unwrap);
    queue.submit([encoder.finish()]);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    assert_eq!(*staging.get_mapped_range(..).unwrap(), [3u32, 6, 9, 12].map(u32::to_le_bytes).concat());

    #[cfg(feature = "tensor")]
    {
        let times = |factor: f32| &anylane::tensor::Tensor::from_slice(&session, &[1.0f32, 2.0], &[2])? * factor;
        let kept = times(2.0)?.as_buffer::<f32>()?.as_wgpu()?.clone();
        assert_eq!(times(3.0)?.to_vec::<f32>()?, [3.0, 6.0]);
        assert_eq!(Buffer::<f32>::from_wgpu(&session, &kept)?.to_vec()?[..2], [2.0, 4.0]);
    }

    assert_refused(Buffer::<u32>::from_wgpu(&session, &staging), -1, &["lacks", "STORAGE"]);
    assert_refused(Buffer::<Vec3>::from_wgpu(&session, &vertices), -1, &["16 bytes", "12"]);
    assert_refused(Buffer::<bool>::from_wgpu(&session, &vertices), -1, &["bool"]);
    assert_refused(Buffer::<u32>::from_wgpu(&Session::on(&Device::cpu())?, &vertices), -1, &["cpu:0"]);
    assert_refused(Buffer::<u32>::from_wgpu(&session, &buffer(&open().0, 16, usage)), 10_001, &["share buffer"]);
    assert_refused(Buffer::<u32>::from_wgpu(executor, &vertices), 10_001, &["share buffer"]);
    assert_eq!(tripled.to_vec()?, [3, 6, 9, 12]);
    Ok(())
}
