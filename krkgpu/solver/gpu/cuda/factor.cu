// The factors U'DU of the face, kept up to date as rows become free and reach their bounds.
// The solves take LINES lines between barriers; each thread solves that small triangle for itself.

constexpr int LINES = 4;

// Solves U'x = z on the lines from `first` on, into `solved`. It overwrites z.
__device__ void solve_lower(const Face &face, int first, double *z) {
    const int f = face.size, t = threadIdx.x;
    for (int r = first; r < f; r += LINES) {
        if (t == 0 || r + LINES + t < f) {
            double x[LINES];
#pragma unroll
            for (int a = 0; a < LINES; ++a) {
                if (r + a >= f) break;
                x[a] = z[r + a];
#pragma unroll
                for (int b = 0; b < a; ++b) x[a] -= x[b] * face.at(r + b, r + a);
                if (t == 0) face.solved[r + a] = x[a];
            }
            FOR_MINE(c, r + LINES, f) {
                double rest = z[c];
#pragma unroll
                for (int a = 0; a < LINES; ++a) rest -= x[a] * face.at(r + a, c);
                z[c] = rest;
            }
        }
        __syncthreads();
    }
}

// Solves Ux = z, into `direction`. It overwrites z.
__device__ void solve_upper(const Face &face, double *z) {
    const int t = threadIdx.x;
    for (int r = face.size - 1; r >= 0; r -= LINES) {
        if (t == 0 || t <= r - LINES) {
            double x[LINES];
#pragma unroll
            for (int a = 0; a < LINES; ++a) {
                if (r - a < 0) break;
                x[a] = z[r - a];
#pragma unroll
                for (int b = 0; b < a; ++b) x[a] -= x[b] * face.at(r - a, r - b);
                if (t == 0) face.direction[r - a] = x[a];
            }
            FOR_MINE(line, 0, r - LINES + 1) {
                double rest = z[line];
#pragma unroll
                for (int a = 0; a < LINES; ++a) rest -= x[a] * face.at(line, r - a);
                z[line] = rest;
            }
        }
        __syncthreads();
    }
}

// Adds row i, whose kernel with the rows of the face is in `given`.
__device__ void append_row(Face &face, int i, double diagonal) {
    const int f = face.size;
    solve_lower(face, 0, face.given);
    double explained = 0.0;
    FOR_MINE(r, 0, f) {
        face.at(r, f) = face.solved[r] * face.inverse_d[r];
        explained += face.solved[r] * face.at(r, f);
    }
    const double pivot = larger(diagonal + RIDGE - block_sum(explained).first, RIDGE);
    if (threadIdx.x == 0) {
        face.d[f] = pivot, face.inverse_d[f] = 1.0 / pivot;
        face.rows[f] = i, face.contains[i] = 1;
    }
    face.size = f + 1;
    __syncthreads();
}

// Turns one column, of U or a vector, through the lines after `line` and before `end`, and clears
// its entry in `line`. For one thread alone.
__device__ void turn_column(const Face &face, double *column, long long stride, int line, int end) {
    double w = column[line * stride];
    column[line * stride] = 0.0;
    for (int r = line + 1; r < end; ++r) {
        const double old = column[r * stride];
        column[r * stride] = face.keep[r] * old + face.take[r] * w;
        w -= face.solved[r] * old;
    }
}

// Removes a row, by folding its line into those below as an update of rank one. One solve gives
// all the rotations, and then every column turns by itself, `ones` and `slope` among them.
__device__ void drop_line(const Face &face, int line) {
    const int f = face.size;
    FOR_MINE(c, line + 1, f) face.given[c] = face.at(line, c);
    __syncthreads();
    solve_lower(face, line + 1, face.given);
    const double *p = face.solved;
    FOR_MINE(r, line + 1, f) {
        double t = face.inverse_d[line];
        for (int k = line + 1; k < r; ++k) t += p[k] * p[k] * face.inverse_d[k];
        const double grown = t + p[r] * p[r] * face.inverse_d[r];
        face.keep[r] = t / grown, face.take[r] = p[r] * face.inverse_d[r] / grown;
    }
    __syncthreads();
    FOR_MINE(c, line + 1, f + 2) {
        if (c < f) {
            turn_column(face, &face.at(0, c), face.room, line, c);
            face.d[c] /= face.keep[c], face.inverse_d[c] *= face.keep[c];
        } else {
            turn_column(face, c == f ? face.ones : face.slope, 1, line, f);
        }
    }
    if (threadIdx.x == 0) {
        face.contains[face.rows[line]] = 0;
        face.rows[line] = -1, face.d[line] = 0.0, face.inverse_d[line] = 0.0;
    }
    __syncthreads();
}

// Moves each line's entries left, and then each column's entries up. One thread owns each, and
// goes through it in the order that reads an entry before writing over it.
__device__ void close_holes(Face &face) {
    int *source = face.queue;
    const int kept = compact(
        face.size, 0, [&](int r) { return face.rows[r] >= 0; }, [&](int r, int k) { source[k] = r; });
    if (kept == face.size) return;
    FOR_MINE(r, 0, kept) {
        for (int c = r + 1; c < kept; ++c) face.at(source[r], c) = face.at(source[r], source[c]);
    }
    __syncthreads();
    FOR_MINE(c, 0, kept) {
        for (int r = 0; r < c; ++r) face.at(r, c) = face.at(source[r], c);
    }
    if (threadIdx.x == 0) {
        for (int r = 0; r < kept; ++r) {
            face.rows[r] = face.rows[source[r]];
            face.d[r] = face.d[source[r]], face.inverse_d[r] = face.inverse_d[source[r]];
        }
    }
    face.size = kept;
    __syncthreads();
}

__device__ void clear_face(Face &face) {
    FOR_MINE(r, 0, face.size) {
        if (face.rows[r] >= 0) face.contains[face.rows[r]] = 0;
    }
    face.size = 0;
    __syncthreads();
}
