// The C functions that Python calls. solver/cpu/library.py declares them, and their structs.
//
// A `..._create` function builds an object in memory that Python owns, and returns it. The
// `..._bytes` function beside it says how much memory that takes. Nothing has to be destroyed.

#include <cstddef>
#include <new>

#include "chain.h"
#include "duplicates.h"
#include "export.h"
#include "multiplier.h"
#include "points.h"
#include "product.h"
#include "scoring.h"
#include "selection.h"
#include "source.h"
#include "span.h"
#include "team.h"

using namespace krkgpu;

namespace {

template <class T, class... Arguments>
Index bytes_for(const Arguments&... arguments) {
    Arena counting;
    counting.take_unset<T>(1);
    [[maybe_unused]] const T object(counting, arguments...);
    return counting.bytes_needed();
}

template <class T, class... Arguments>
T* create(std::byte* memory, Index bytes, const Arguments&... arguments) {
    Arena arena({memory, bytes});
    void* place = arena.take_unset<T>(1).begin();
    return new (place) T(arena, arguments...);
}

}  // namespace

KRKGPU_EXPORT Index krkgpu_first_copies(const Points* points, const double* labels, Index* table,
                                        Index table_length, Index* first_copy) {
    const LabelledRows rows(*points, {labels, points->count});
    return find_first_copies(rows, {table, table_length}, {first_copy, points->count});
}

KRKGPU_EXPORT void krkgpu_share_out(const Copies* copies) {
    share_out(*copies);
}

KRKGPU_EXPORT Index krkgpu_workspace_bytes(const Points* points, const Table* table,
                                           const Shape* shape) {
    return bytes_for<Workspace>(*points, *table, *shape);
}

KRKGPU_EXPORT Workspace* krkgpu_workspace_create(std::byte* memory, Index bytes,
                                                 const Points* points, const Table* table,
                                                 const Shape* shape) {
    return create<Workspace>(memory, bytes, *points, *table, *shape);
}

KRKGPU_EXPORT Status krkgpu_advance(Workspace* workspace, Task* task, Index turns) {
    return workspace->advance(*task, turns);
}

KRKGPU_EXPORT void krkgpu_begin_multiplier(MultiplierSearch* search, double wanted, double tol,
                                           Index is_rho, double first) {
    search->begin(wanted, tol, is_rho != 0, first);
}

KRKGPU_EXPORT Step krkgpu_next_multiplier(MultiplierSearch* search, double size) {
    return search->after(size);
}

KRKGPU_EXPORT void krkgpu_reject_multiplier(MultiplierSearch* search) {
    search->reject();
}

KRKGPU_EXPORT void krkgpu_add_product(Workspace* workspace, const Product* product) {
    add_product(workspace->points(), *product, workspace->team());
}

KRKGPU_EXPORT void krkgpu_find_extremes(Workspace* workspace, const Subset* rows, Extremes* found) {
    *found = find_extremes(*rows, workspace->team());
}

KRKGPU_EXPORT Index krkgpu_select_near(Workspace* workspace, const Subset* rows,
                                       const Selection* selection) {
    return select_near(*rows, *selection, workspace->team());
}

KRKGPU_EXPORT void krkgpu_cancel(Workspace* workspace) {
    workspace->cancel();
}

KRKGPU_EXPORT Index krkgpu_scratch_bytes(const Points* points, Index most_rows) {
    return bytes_for<Scratch>(*points, most_rows);
}

KRKGPU_EXPORT Scratch* krkgpu_scratch_create(std::byte* memory, Index bytes, const Points* points,
                                             Index most_rows) {
    return create<Scratch>(memory, bytes, *points, most_rows);
}

KRKGPU_EXPORT const Scratch* krkgpu_scratch_of(Workspace* workspace) {
    return &workspace->team().own_scratch();
}

KRKGPU_EXPORT void krkgpu_assist(Workspace* workspace, const Scratch* scratch) {
    workspace->team().assist(*scratch);
}

KRKGPU_EXPORT Index krkgpu_terms_bytes(const Points* points, const Model* model) {
    return bytes_for<Terms>(*points, *model);
}

KRKGPU_EXPORT Terms* krkgpu_terms_create(std::byte* memory, Index bytes, const Points* points,
                                         const Model* model) {
    auto* terms = create<Terms>(memory, bytes, *points, *model);
    terms->list();
    return terms;
}

KRKGPU_EXPORT Index krkgpu_scorer_bytes(const Terms* terms, const Points* queries) {
    return bytes_for<Scorer>(*terms, *queries);
}

KRKGPU_EXPORT Scorer* krkgpu_scorer_create(std::byte* memory, Index bytes, const Terms* terms,
                                           const Points* queries) {
    return create<Scorer>(memory, bytes, *terms, *queries);
}

KRKGPU_EXPORT Index krkgpu_score(Scorer* scorer, Answers* answers, Index most_strips) {
    return scorer->score(*answers, most_strips) ? 1 : 0;
}
