use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};

fn spin(criterion: &mut Criterion) {
    let work: u64 = std::env::var("WORK").unwrap().parse().unwrap();
    let step = |sum: u64, n| black_box(sum.wrapping_mul(31).wrapping_add(n));
    criterion.bench_function("spin", |run| run.iter(|| (0..work * 1000).fold(0, step)));
}

criterion_group!(benches, spin);
criterion_main!(benches);
