//! Student's t distribution, which has a closed form for whole degrees of freedom.

/// The chance of a statistic at least as far from zero as `t`.
pub(crate) fn two_sided(t: f64, freedom: usize) -> f64 {
    let angle = (t.abs() / (freedom as f64).sqrt()).atan();
    let (sine, cosine) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let (mut term, mut sum) = (if is_odd { cosine } else { 1.0 }, 0.0);
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    let within = match is_odd {
        true => (angle + sine * sum) * std::f64::consts::FRAC_2_PI,
        false => sine * sum,
    };
    (1.0 - within).max(0.0)
}

/// The distance from zero that a statistic reaches with this chance.
pub(crate) fn critical(chance: f64, freedom: usize) -> f64 {
    // The angle is bounded where the statistic is not.
    let statistic = |angle: f64| angle.tan() * (freedom as f64).sqrt();
    let (mut near, mut far) = (0.0, std::f64::consts::FRAC_PI_2);
    for _ in 0..50 {
        let middle = f64::midpoint(near, far);
        match two_sided(statistic(middle), freedom) > chance {
            true => near = middle,
            false => far = middle,
        }
    }
    statistic(far)
}

#[test]
fn the_textbook_critical_values_have_their_chances() {
    for (t, freedom, chance) in [
        (12.706, 1, 0.05),
        (4.303, 2, 0.05),
        (4.032, 5, 0.01),
        (-2.228, 10, 0.05),
        (3.646, 30, 0.001),
    ] {
        assert!((two_sided(t, freedom) / chance - 1.0).abs() < 0.002);
        assert!((critical(chance, freedom) - t.abs()).abs() < 0.001);
    }
}
