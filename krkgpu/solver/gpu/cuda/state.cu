// One chain's view of device memory. state.py allocates it, and defines the names in capitals.

struct Points {
    const double *by_feature;
    int n, features;
};

// The matrix of one kernel on all points, whose first `stored` rows are in memory.
struct KernelRows {
    Points points;
    const double *kernel;  // GAMMA, DEGREE, which is -1 for the RBF kernel, and COEF0.
    const double *matrix;
    int stored;
    const int *ids;  // The point of each of the chain's n rows.
    int n;
};

// Every thread has its own copy of these, and all copies stay equal.
struct Progress {
    int step;             // Which value of C is being solved.
    int idle_rounds;      // In a row; -1 before its warm start.
    bool wide;            // Whether the working set grows to hold every free row.
    double partial_work;  // Work spent on working sets that left free rows out.
    double drift;         // An estimate of the rounding error in g.
    double least_violation;
};

struct Chain {
    const double *y, *weight, *start, *c_values;
    double *beta, *g, *lo, *hi;
    double tol;
    int n;
    Progress progress;
};

// The m rows that one round works on, and their part of the problem.
struct WorkingSet {
    int *members;
    int *position;  // For each row of the problem its place in `members`, or -1.
    int *violators, *changed;
    double *beta, *g, *lo, *hi, *diagonal, *change;
    int m;
};

// The free rows F and the factors of their kernel: U'DU = K_FF + RIDGE I. U is upper triangular
// with ones on its diagonal, of which only the part above is stored. A hole's line is zero.
struct Face {
    int *rows;      // For each line its row of the problem, or -1 for a hole.
    int *contains;  // For each row of the problem.
    int *places;    // In the working set.
    int *queue;
    double *u, *d, *inverse_d;
    double *ones, *slope;  // Solve U'Dz = 1, and U'Dz = g_F less a multiple of `ones`.
    double *direction, *beta, *g, *given, *solved, *keep, *take;
    int size;
    int room, limit;  // The most lines that these arrays hold, and that the method may use.
    bool outgrown;    // Whether the chain has had to stop because it needs more room.

    __device__ double &at(int line, int column) const { return u[(long long)line * room + column]; }
};

// Returns one of this block's vectors, from an array of blocks by `vectors` by `length`.
template <class T>
__device__ T *vector_of(T *array, int vectors, int which, long long length) {
    return array + ((long long)blockIdx.x * vectors + which) * length;
}
