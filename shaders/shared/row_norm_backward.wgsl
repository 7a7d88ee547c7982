// The gradient of a row, from that of its standardised form.
// The kernel supplies that as `standardised_gradient`, and `out`.

fn store_row_gradient(lane: Lane, moments: Moments, row: u32) {
    var sum = 0.0;
    var product = 0.0;
    for (var quad = lane.index; quad < params.quads; quad += LANES) {
        sum += dot(standardised_gradient(row, quad), vec4f(1.0));
        product += dot(standardised_gradient(row, quad), standardised(moments, row, quad));
    }
    let count = f32(params.quads * 4);
    let shift = select(0.0, sum_lanes(lane, sum) / count, params.centres != 0);
    let along = sum_lanes(lane, product) / count;
    for (var quad = lane.index; quad < params.quads; quad += LANES) {
        let across = standardised_gradient(row, quad) - shift - along * standardised(moments, row, quad);
        out[row * params.quads + quad] = across * moments.inverse_deviation;
    }
}
