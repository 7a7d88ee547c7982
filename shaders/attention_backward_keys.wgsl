// The gradients of the keys and the values. One invocation a slot and key head, which sums over
// every query that sees it, so no two write to one place.

var<private> of_key: array<vec4f, HEAD_QUADS>;
var<private> of_value: array<vec4f, HEAD_QUADS>;

// The rows of its own sequence that see `slot`.
fn own_rows(slot: u32) -> vec2u {
    let place = places[slot];
    return vec2u(max(place.x, slot - min(slot, params.after)), min(place.y, slot + params.before + 1));
}

// The rows of later sequences that see `slot`.
fn sharing_rows(slot: u32) -> vec2u {
    return vec2u(select(params.rows, params.shared_slots, slot < params.shared_slots), params.rows);
}

// The workgroup walks the rows in `walked`, of which those in `seeing` see this slot.
fn walk(walked: vec2u, seeing: vec2u, head: u32, lane: u32) {
    for (var tile = walked.x; tile < walked.y; tile += TILE) {
        for (var i = lane; i < TILE * HEAD_QUADS; i += LANES) {
            let row = min(tile + i / HEAD_QUADS, walked.y - 1);
            scoring[i] = scaled_query(row, head, i % HEAD_QUADS);
            weighing[i] = upstream[upstream_start(row, head) + i % HEAD_QUADS];
        }
        workgroupBarrier();
        for (var nth = 0u; nth < TILE; nth++) {
            if is_within(tile + nth, seeing) {
                let shifted = products(nth) - totals[(tile + nth) * params.query_heads + head];
                let weight = bounded_exp(shifted.xxxx).x;
                for (var quad = 0u; quad < HEAD_QUADS; quad++) {
                    of_key[quad] += weight * shifted.y * scoring[nth * HEAD_QUADS + quad];
                    of_value[quad] += weight * weighing[nth * HEAD_QUADS + quad];
                }
            }
        }
        workgroupBarrier();
    }
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let group_size = params.query_heads / params.key_heads;
    let first_slot = group.x * LANES;
    let last_slot = min(first_slot + LANES, params.rows) - 1;
    let slot = min(first_slot + lane, last_slot);
    let starts = slot_starts(slot, group.y * group_size);
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        own_scoring[quad] = slots[starts.x + quad];
        own_weighing[quad] = slots[starts.y + quad];
    }
    for (var head = group.y * group_size; head < (group.y + 1) * group_size; head++) {
        walk(vec2u(own_rows(first_slot).x, own_rows(last_slot).y), own_rows(slot), head, lane);
        walk(sharing_rows(first_slot), sharing_rows(slot), head, lane);
    }
    if first_slot + lane <= last_slot {
        for (var quad = 0u; quad < HEAD_QUADS; quad++) {
            out[starts.x + quad] = of_key[quad];
            out[starts.y + quad] = of_value[quad];
        }
    }
}
