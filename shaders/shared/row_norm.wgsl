// Layer or RMS normalisation of one row by one workgroup.
// The kernel supplies `row_value`, and `quads`, `centres` and `epsilon` in `params`.

struct Moments {
    mean: f32,
    inverse_deviation: f32,
}

// Two passes, because the mean of squares cancels badly beside a large mean.
fn row_moments(lane: Lane, row: u32) -> Moments {
    let count = f32(params.quads * 4);
    var sum = 0.0;
    for (var quad = lane.index; quad < params.quads; quad += LANES) {
        sum += dot(row_value(row, quad), vec4f(1.0));
    }
    let mean = select(0.0, sum_lanes(lane, sum) / count, params.centres != 0);
    var squares = 0.0;
    for (var quad = lane.index; quad < params.quads; quad += LANES) {
        let centred = row_value(row, quad) - mean;
        squares += dot(centred, centred);
    }
    return Moments(mean, inverseSqrt(sum_lanes(lane, squares) / count + params.epsilon));
}

fn standardised(moments: Moments, row: u32, quad: u32) -> vec4f {
    return (row_value(row, quad) - moments.mean) * moments.inverse_deviation;
}
