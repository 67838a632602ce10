// Lets test_core_steps.py run the steps of the core one at a time, on a kernel that it gives whole.

#include <cstddef>
#include <new>

#include "export.h"
#include "iterate.h"
#include "kernel.h"
#include "newton.h"
#include "smo.h"
#include "working_set.h"

using namespace krkgpu;

namespace {

struct GivenKernel {
    ConstVector entries;  // Its rows are padded.
    ConstVector own;      // The diagonal.

    ConstVector diagonal() const { return own; }
    ConstVector row(Index p) const { return entries.part(p * own.size(), own.size()); }
};

struct Given {
    Index rows;
    GivenKernel kernel;
    ConstVector y;
    ConstVector beta;
    ConstVector g;
    ConstVector lo;
    ConstVector hi;
};

struct State {
    State(Arena& arena, const Given& given)
        : team(arena, Points{}, WIDTH),
          kernel(given.kernel),
          at(arena, padded(given.rows)),
          set(arena, padded(given.rows), padded(given.rows)),
          face(arena, padded(given.rows), padded(given.rows), given.rows, given.rows, team,
               is_cancelled) {
        at.n = padded(given.rows);
        copy(at.y, given.y);
        copy(at.linear, given.y);
        copy(at.beta, given.beta);
        copy(at.g, given.g);
        copy(at.lo, given.lo);
        copy(at.hi, given.hi);
        face.factor().set_memory(arena.take<double>(Factor::length_for(given.rows)));
    }

    Team team;
    Counter is_cancelled{0};
    GivenKernel kernel;
    Iterate at;
    WorkingSet set;
    Face face;
};

void write(ConstVector values, double* out) {
    std::copy(values.begin(), values.end(), out);
}

}  // namespace

KRKGPU_EXPORT State* create(std::byte* memory, Index bytes, const Given* given) {
    Arena arena({memory, bytes});
    void* place = arena.take_unset<State>(1).begin();
    return new (place) State(arena, *given);
}

KRKGPU_EXPORT void exponentials(double* squares, Index count, double floor) {
    const Vector values(squares, count);
    apply_kernel({Measure::squared_distance, 1.0}, floor, values, values);
}

KRKGPU_EXPORT void read_survey(const State* state, double* out) {
    const Survey found = survey(state->at);
    out[0] = found.top;
    out[1] = found.bottom;
    out[2] = static_cast<double>(found.free);
    out[3] = found.intercept;
}

KRKGPU_EXPORT void read_scale(const State* state, double ratio, double* out) {
    *out = choose_scale(state->at, survey(state->at).free, false, ratio);
}

KRKGPU_EXPORT void choose_violators(State* state, Index size, double* is_member) {
    add_violators(state->set, state->at, size, 0.0);
    for (const Index i : state->set.members.first(state->set.size)) {
        is_member[i] = 1.0;
    }
}

// Make members of the first rows.
KRKGPU_EXPORT void choose_first(State* state, Index rows) {
    for (Index i = 0; i < rows; ++i) {
        state->set.add(i);
    }
    load_members(state->set, state->at, 0.0);
}

KRKGPU_EXPORT void smo_step(State* state) {
    smo_burst(state->set, state->kernel, 1, 0.0);
}

KRKGPU_EXPORT void read_members(const State* state, double* beta, double* g) {
    write(state->set.beta, beta);
    write(state->set.g, g);
}

KRKGPU_EXPORT void start_descent(State* state) {
    state->face.append_free_rows(state->set, state->kernel);
    state->face.start_descent(state->set);
}

KRKGPU_EXPORT void find_direction(State* state, double deficit, double* direction) {
    state->face.find_direction(deficit);
    write(state->face.direction(), direction);
}

KRKGPU_EXPORT void step_and_drop(State* state, Index most, double* beta) {
    const SlotList blocking = state->face.find_blocking(most);
    state->face.step_to_bounds(blocking);
    state->face.drop(blocking);
    write(state->face.beta(), beta);
}

KRKGPU_EXPORT void drop(State* state, const Index* slots, Index count) {
    SlotList list;
    for (const Index slot : Span<const Index>(slots, count)) {
        list.add(slot);
    }
    state->face.drop(list);
}

KRKGPU_EXPORT void close_holes(State* state) {
    state->face.close_holes();
}

KRKGPU_EXPORT void descend(State* state) {
    state->face.descend(state->set, state->kernel);
}

// Write the part of U above the diagonal into a square matrix of this size, and the pivots.
KRKGPU_EXPORT void read_factor(State* state, Index size, double* u, double* pivots) {
    const Factor& factor = state->face.factor();
    for (Index c = 0; c < size; ++c) {
        pivots[c] = factor.pivots()[c];
        for (Index r = 0; r < c; ++r) {
            u[r * size + c] = factor.entry(r, c);
        }
    }
}
