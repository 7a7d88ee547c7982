// What the attention kernels share: their bindings, and which keys a query sees.
// The host supplies HEAD_QUADS, a head's columns over four.

struct Params {
    rows: u32,
    query_heads: u32,
    key_heads: u32,
    // Heads that come before the keys in a slot: the queries, when `slots` is `qkv` itself.
    skipped_heads: u32,
    // Sequences that begin after the slots below this also see them.
    shared_slots: u32,
    before: u32,
    after: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> qkv: array<vec4f>;
@group(0) @binding(2) var<storage, read> slots: array<vec4f>;
// For each row: its sequence's first slot, the slot after its last, its own slot, its position.
@group(0) @binding(3) var<storage, read> places: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> out: array<vec4f>;

const MASKED = -1e30;

// The first slot of its own sequence that `row` sees, and the one after the last.
fn own_slots(row: u32) -> vec2u {
    let place = places[row];
    return vec2u(max(place.x, place.z - min(place.z, params.before)), min(place.y, place.z + params.after + 1));
}

// How many of the shared slots `row` sees. They may be its own, which it sees as such.
fn shared_slots(row: u32) -> u32 {
    return min(params.shared_slots, places[row].x);
}

fn scaled_query(row: u32, head: u32, quad: u32) -> vec4f {
    let at = (row * (params.query_heads + 2 * params.key_heads) + head) * HEAD_QUADS + quad;
    return qkv[at] * inverseSqrt(f32(HEAD_QUADS * 4));
}

// Where the key that query `head` reads starts, and where its value does.
fn slot_starts(slot: u32, head: u32) -> vec2u {
    let key_head = params.skipped_heads + head / (params.query_heads / params.key_heads);
    return (slot * (params.skipped_heads + 2 * params.key_heads) + key_head + vec2u(0, params.key_heads)) * HEAD_QUADS;
}

// WGSL promises nothing of exp far outside f32's range.
fn bounded_exp(value: vec4f) -> vec4f {
    return exp(max(value, vec4f(-80.0)));
}
