// GELU and SiLU are each their input times a cumulative distribution.

const IDENTITY = 0u;
const GATED_GELU = 2u;
const GATED_SILU = 3u;

fn passed_share(value: vec4f, activation: u32) -> vec4f {
    if activation == GATED_SILU {
        return 1.0 / (1.0 + exp(min(-value, vec4f(80.0))));
    }
    // erfc from Abramowitz and Stegun's 7.1.26, clamped so that its square cannot overflow.
    let z = min(abs(value) * 0.70710678, vec4f(10.0));
    let t = 1.0 / (1.0 + 0.3275911 * z);
    let series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    let tail = 0.5 * t * series * exp(-z * z);
    return select(tail, 1.0 - tail, value > vec4f());
}
