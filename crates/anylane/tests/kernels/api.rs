//! The calls whose spelling outside programs rely on, with no import but the prelude and the paths shown.

use anylane::prelude::*;

use crate::support::Executor;

#[test]
fn devices_and_sessions() -> Result<()> {
    for device in Device::all() {
        println!("{device}: {}", device.capabilities_enabled());
    }
    let gpus: usize = Device::count(Backend::Cuda);
    let missing = Device::new(Backend::Cuda, gpus);
    assert!(Device::cpu().capabilities_detected().has(Capabilities::SERIAL));

    let best = Session::auto()?;
    let shared: &Session = Session::global()?;
    let asked = Session::builder().backend(Backend::WebGpu).ordinal(0).open();
    let exact = Session::on(&Device::cpu())?;
    let mut narrow = Session::builder()
        .device(&Device::cpu())
        .threads(1)
        .capabilities("serial,haswell".parse::<Capabilities>()?)
        .open()?;
    narrow.set_backend(Backend::Cpu)?;
    assert_eq!(narrow.device().backend(), Backend::Cpu);
    assert!((Capabilities::SERIAL | Capabilities::HASWELL).contains(narrow.capabilities()));
    narrow.sync()?;
    narrow.close()?;

    assert!(missing.is_err());
    if let Err(error) = missing {
        println!("{} {:?} {} {:?}", error.operation(), error.category(), error.code(), error.native_code());
    }
    assert_eq!(best.device(), shared.device());
    assert_eq!(exact.device().to_string(), "cpu:0");
    if std::env::var_os("ANYLANE_BACKEND").is_none() {
        assert_eq!(asked.is_ok(), Device::count(Backend::WebGpu) > 0);
    }
    Ok(())
}

fn kernels(executor: &Executor) -> Result<()> {
    let session = Session::clone(executor);
    use anylane::kernel::{Function, Input, Seq, Struct, Val, select, vec2, vec4};

    let double = Function::map(|x: Val<f32>| x * 2.0);
    let doubled: Vec<f32> = double.run(&session, &[1.0, 2.0, 3.0])?;

    let unit = Function::map(|v: Val<[f32; 4]>| v.normalize());
    let units: Vec<[f32; 4]> = unit.run(&session, &[[3.0, 0.0, 0.0, 0.0]])?;

    let clamp = Function::map(|n: Val<i32>| select(n.lt(0), -n, n % 7));
    let clamped: Vec<i32> = clamp.run(&session, &[-3, 9])?;

    #[derive(Clone, Copy, Struct)]
    struct Julia {
        side: u32,
        c: [f32; 2],
    }

    let julia = Function::for_each_index(|config: Val<Julia>, index: Val<u32>, pixels: Input<u32>| {
        let pixel = pixels.read(index);
        let axis = |n: Val<u32>| n.cast::<f32>() / config.side.cast::<f32>() * 3.0 - 1.5;
        let start = vec2(axis(pixel % config.side), axis(pixel / config.side));
        let steps = Seq::iterate(start, move |z| vec2(z.x * z.x - z.y * z.y, z.x * z.y * 2.0) + config.c)
            .limit(256)
            .take_while(|z| z.dot(z).lt(4.0))
            .count();
        let t = steps.cast::<f32>() / 256.0;
        vec4(t * t, t, t.sqrt(), 1.0)
    });
    let pixels: Vec<u32> = (0..512 * 512).collect();
    let colors: Vec<[f32; 4]> = julia.run_with(&session, &pixels, &Julia { side: 512, c: [-0.7, 0.27015] })?;

    assert_eq!((doubled, units, clamped), (vec![2.0, 4.0, 6.0], vec![[1.0, 0.0, 0.0, 0.0]], vec![3, 2]));
    let expected = |pixel: u32| {
        let [mut x, mut y] = [pixel % 512, pixel / 512].map(|n| n as f32 / 512.0 * 3.0 - 1.5);
        let mut steps = 0.0f32;
        while steps < 256.0 && x * x + y * y < 4.0 {
            (x, y, steps) = (x * x - y * y - 0.7, x * y * 2.0 + 0.27015, steps + 1.0);
        }
        let t = steps / 256.0;
        [t * t, t, t.sqrt(), 1.0]
    };
    // The set is chaotic, so a device that fuses products and sums gets some pixels of its own.
    let differs = |&&pixel: &&u32| match (colors[pixel as usize], expected(pixel)) {
        (found, expected) if executor.is_exact() => found != expected,
        (found, expected) => found.iter().zip(expected).any(|(found, expected)| (found - expected).abs() > 1e-6),
    };
    let differing = pixels.iter().filter(differs).count();
    assert!(differing <= if executor.is_exact() { 0 } else { pixels.len() / 20 }, "{differing} pixels differ");
    Ok(())
}

everywhere!(kernels);
