// The entry point: block b takes chain b up where the last launch left it, works for about
// `cycles` clock cycles, and saves its state. It stops only between turns, so where it stops has
// no effect on the results.

extern "C" __global__ void __launch_bounds__(THREADS)
advance(const double *by_feature, int points, int features, double tol, int face_limit,
        const double *kernels, const double *matrices, int stored, const int *matrix_of,
        int n, const int *lengths, const int *ids, const double *signs,
        const double *weights, const double *starts, const double *c_values,
        const int *step_counts, int steps,
        const int *held_out, int scored, int coefficient_count, int capacity, int room,
        long long cycles,
        double *row_floats, int *row_ints, double *member_floats, int *member_ints, double *factors,
        double *progress, double *scores, double *coefficients, double *offsets, int *converged) {
    const auto row_float = [&](int which) { return vector_of(row_floats, ROW_FLOATS, which, n); };
    const auto row_int = [&](int which) { return vector_of(row_ints, ROW_INTS, which, n); };
    const auto floats = [&](int which) { return vector_of(member_floats, MEMBER_FLOATS, which, capacity); };
    const auto ints = [&](int which) { return vector_of(member_ints, MEMBER_INTS, which, capacity); };
    const auto own = [](auto *array, long long length) { return vector_of(array, 1, 0, length); };
    double *saved = own(progress, PROGRESS);
    const long long matrix = matrix_of[blockIdx.x];
    const int length = lengths[blockIdx.x];  // The arrays have room for n.

    const KernelRows rows{{by_feature, points, features}, kernels + matrix * KERNEL,
                          matrices + matrix * stored * points, stored, own(ids, n), length};
    Chain chain{own(signs, n), own(weights, n), own(starts, n), own(c_values, steps),
                row_float(BETA), row_float(G), row_float(LO), row_float(HI), tol, length,
                {(int)saved[STEP], (int)saved[IDLE], saved[WIDE] != 0.0, saved[PARTIAL_WORK],
                 saved[DRIFT], saved[LEAST_VIOLATION]}};
    WorkingSet ws{ints(MEMBERS), row_int(POSITION), ints(VIOLATORS), row_int(CHANGED),
                  floats(SET_BETA), floats(SET_G), floats(SET_LO), floats(SET_HI), floats(DIAGONAL),
                  row_float(CHANGE), 0};
    Face face{ints(FACE_ROWS), row_int(CONTAINS), ints(PLACES), ints(QUEUE),
              own(factors, (long long)room * room), floats(PIVOTS), floats(INVERSE_PIVOTS),
              floats(ONES), floats(SLOPE), floats(DIRECTION), floats(FACE_BETA), floats(FACE_G),
              floats(GIVEN), floats(SOLVED), floats(KEEP), floats(TAKE),
              (int)saved[FACE_SIZE], room, face_limit, saved[OUTGROWN] != 0.0};
    const Results out{own(held_out, scored), own(scores, (long long)steps * scored),
                      own(coefficients, (long long)steps * coefficient_count), own(offsets, steps),
                      own(converged, steps), scored, coefficient_count};

    const Progress &state = chain.progress;
    if (state.step == step_counts[blockIdx.x] || face.outgrown) return;
    const long long start = clock64();
    do {
        take_turn(rows, chain, ws, face, out);
        // The threads read the clock at different moments, and must all decide alike.
    } while (state.step < step_counts[blockIdx.x] && !face.outgrown &&
             block_max((double)(clock64() - start)).first < cycles);

    if (threadIdx.x == 0) {
        saved[STEP] = state.step, saved[IDLE] = state.idle_rounds, saved[WIDE] = state.wide;
        saved[PARTIAL_WORK] = state.partial_work, saved[DRIFT] = state.drift;
        saved[LEAST_VIOLATION] = state.least_violation;
        saved[FACE_SIZE] = face.size, saved[OUTGROWN] = face.outgrown;
    }
}
