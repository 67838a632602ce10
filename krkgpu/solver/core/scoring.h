// Scoring new rows, called *queries*, and counting the votes of the pairs of classes.
//
// A decision function is  b + sum over its vectors v of beta_v k(v, query).  There is one for each
// fit and each pair, and the pairs vote one against one (Hsu and Lin, IEEE Transactions on Neural
// Networks 13(2), 2002). This is the compiled form of `Svm.scores` and `Decisions.of`.
//
// Queries go in *strips* of GROUP. Only coefficients other than 0 cost anything, and a pair's score
// is voted on as soon as it is summed, so none needs to be stored.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "kernel.h"
#include "lanes.h"
#include "points.h"
#include "span.h"
#include "team.h"
#include "vectors.h"

namespace krkgpu {

// Fits of one kernel. The arrays are those of solver/task.py, with a chain for every pair.
struct Model {
    Kernel kernel;
    Index classes;
    Index fits;
    Index terms;  // How many coefficients are not 0.
    Span<const Index> starts;
    Span<const Index> rows;
    ConstVector coefficients;
    ConstVector intercepts;

    Index pairs() const { return classes * (classes - 1) / 2; }
    Index functions() const { return pairs() * fits; }

    // Neighbouring values of C have mostly the same vectors, so fits are summed in *bundles*.
    static constexpr Index FITS_IN_BUNDLE = 4;
    Index bundles() const { return divide_up(fits, FITS_IN_BUNDLE); }

    // A last bundle that is not full repeats the last fit.
    Index fit_in(Index bundle, Index k) const {
        return std::min(bundle * FITS_IN_BUNDLE + k, fits - 1);
    }

    ConstVector coefficients_of(Index fit) const {
        return coefficients.part(fit * rows.size(), rows.size());
    }
};

// Where the answers go. Either the pairs' scores are wanted, or the other two.
struct Answers {
    Span<const Index> queries;  // Their points.
    Vector pair_scores;         // Fits by pairs by queries.
    Vector class_scores;        // Fits by classes by queries.
    Span<Index> winners;        // Fits by queries.
    Counter next_strip;         // Each thread takes its strips from here.
};

// The terms of a model's sums, in a list for each block of vectors, pair and bundle.
class Terms {
public:
    struct Term {
        std::uint32_t place;   // Of its coefficients, counted from the first of its pair.
        std::uint32_t vector;  // Within its block.
    };

    Terms(Arena& arena, const Points& points, const Model& model)
        : points_(points),
          model_(model),
          has_blocks_(points.route != Route::sparse && model.functions() <= MOST_FUNCTIONS),
          vectors_(arena.take_unset<Index>(points.count)),
          number_after_(arena.take<std::uint32_t>(points.count)),
          starts_(arena.take<Index>(list_of(most_vectors() / block_size() + 1, 0, 0) + 2)),
          terms_(arena.take_unset<Term>(model.terms)) {}

    const Points& points() const { return points_; }
    const Model& model() const { return model_; }
    Index most_vectors() const { return std::min(points_.count, model_.terms); }
    Index block_size() const { return has_blocks_ ? BLOCK_IN_CACHE : most_vectors() + 1; }
    Index blocks() const { return std::max(Index{1}, divide_up(vector_count_, block_size())); }

    Span<const Index> vectors_of(Index block) const {
        const Index first = block * block_size();
        return vectors_.part(first, std::min(block_size(), vector_count_ - first));
    }

    Span<const Term> of(Index block, Index pair, Index bundle) const {
        const Index list = list_of(block, pair, bundle);
        return terms_.part(starts_[list], starts_[list + 1] - starts_[list]);
    }

    // List the vectors, and sort the terms by counting.
    void list() {
        for_each_term([&](Index pair, Index bundle, Index place) {
            const Index point = model_.rows[place];
            if (number_after_[point] == 0) {
                vectors_[vector_count_] = point;
                number_after_[point] = static_cast<std::uint32_t>(++vector_count_);
            }
            ++starts_[list_of(block_of(point), pair, bundle) + 2];
        });
        for (Index list = 2; list < starts_.size(); ++list) {
            starts_[list] += starts_[list - 1];
        }
        for_each_term([&](Index pair, Index bundle, Index place) {
            const Index point = model_.rows[place];
            const Index block = block_of(point);
            const Index vector = number_after_[point] - 1 - block * BLOCK_IN_CACHE;
            terms_[starts_[list_of(block, pair, bundle) + 1]++] = {
                static_cast<std::uint32_t>(place - model_.starts[pair]),
                static_cast<std::uint32_t>(vector)};
        });
    }

private:
    // The entries of a block stay in the processor's cache. But each function then has to keep its
    // sums between blocks, which does not pay for many, and a sparse query meets all vectors at
    // once.
    static constexpr Index BLOCK_IN_CACHE = 128;
    static constexpr Index MOST_FUNCTIONS = 64;

    Index list_of(Index block, Index pair, Index bundle) const {
        return (block * model_.pairs() + pair) * model_.bundles() + bundle;
    }

    Index block_of(Index point) const {
        return has_blocks_ ? (number_after_[point] - 1) / BLOCK_IN_CACHE : 0;
    }

    // Visit each place at which some fit of a bundle has a coefficient other than 0.
    template <class Function>
    void for_each_term(Function function) const {
        for (Index pair = 0; pair < model_.pairs(); ++pair) {
            for (Index bundle = 0; bundle < model_.bundles(); ++bundle) {
                std::array<ConstVector, Model::FITS_IN_BUNDLE> fits;
                for (Index k = 0; k < Model::FITS_IN_BUNDLE; ++k) {
                    fits[k] = model_.coefficients_of(model_.fit_in(bundle, k));
                }
                for (Index place = model_.starts[pair]; place < model_.starts[pair + 1]; ++place) {
                    double sizes = 0.0;
                    for (const ConstVector& coefficients : fits) {
                        sizes += std::abs(coefficients[place]);
                    }
                    if (sizes != 0.0) {
                        function(pair, bundle, place);
                    }
                }
            }
        }
    }

    const Points& points_;
    const Model& model_;
    bool has_blocks_;
    Index vector_count_ = 0;
    Span<Index> vectors_;               // The points that have a coefficient other than 0.
    Span<std::uint32_t> number_after_;  // For each point, 1 more than its place among those.
    Span<Index> starts_;                // Of each list of terms.
    Span<Term> terms_;
};

// One thread's memory for scoring.
class Scorer {
public:
    Scorer(Arena& arena, const Terms& terms, const Points& queries)
        : terms_(terms),
          model_(terms.model()),
          queries_(queries),
          columns_(queries, arena.take_unset<double>(queries.group_length())),
          dots_(arena.take_unset<double>(is_sparse() ? padded(terms.points().count) : 0)),
          entries_(arena.take_unset<double>(GROUP * terms.block_size())),
          scores_(arena.take_unset<double>(GROUP * model_.fits * pairs_held())),
          votes_(arena.take_unset<double>(GROUP * model_.fits * model_.classes)),
          sums_(arena.take_unset<double>(GROUP * model_.fits * model_.classes)) {}

    // Score up to so many strips that no other thread has taken. Return whether any may be left.
    bool score(Answers& answers, Index most_strips) {
        for (Index done = 0; done < most_strips; ++done) {
            const Index first = GROUP * answers.next_strip++;
            if (first >= answers.queries.size()) {
                return false;
            }
            const Index count = std::min(GROUP, answers.queries.size() - first);
            if (count <= WIDTH) {
                score_strip<WIDTH>(answers, first, count);
            } else {
                score_strip<GROUP>(answers, first, count);
            }
        }
        return true;
    }

private:
    bool is_sparse() const { return queries_.route == Route::sparse; }

    // With one block of vectors, each pair is finished before the next is begun.
    Index pairs_held() const { return terms_.blocks() > 1 ? model_.pairs() : 1; }

    Vector scores_of(Index pair, Index fit, Index width) const {
        const Index held = terms_.blocks() > 1 ? pair : 0;
        return scores_.part((held * model_.fits + fit) * width, width);
    }

    // The strip is filled up to N queries with copies of its last.
    template <Index N>
    void score_strip(const Answers& answers, Index first, Index count) {
        std::array<Index, N> ids;
        for (Index q = 0; q < N; ++q) {
            ids[q] = answers.queries[first + std::min(q, count - 1)];
        }
        columns_.assign(ids);
        fill(votes_, 0.0);
        fill(sums_, 0.0);
        const Index last = terms_.blocks() - 1;
        for (Index block = 0; block < last; ++block) {
            compute_entries(block, count);
            for (Index pair = 0; pair < model_.pairs(); ++pair) {
                sum_terms<N>(block, pair);
            }
        }
        compute_entries(last, count);
        finish_pairs<N>(answers, first, count);
        if (answers.pair_scores.empty()) {
            record_votes(answers, N, first, count);
        }
    }

    // Write the kernel between each vector of a block and each query.
    void compute_entries(Index block, Index count) {
        const Span<const Index> vectors = terms_.vectors_of(block);
        const Index width = columns_.ids().size();
        const Vector entries = entries_.first(width * vectors.size());
        if (is_sparse()) {
            sparse_pairwise(vectors, count, entries);
            apply_kernel(model_.kernel, LEAST_EXPONENT, entries, entries);
        } else if (count == 1 && queries_.route == Route::differences &&
                   has_costly_entries(queries_)) {
            distances_of_lone_query(vectors, entries);
            apply_kernel(model_.kernel, LEAST_EXPONENT, entries, entries);
        } else {
            write_entries(terms_.points(), model_.kernel, vectors, columns_, entries);
        }
    }

    // One wide query would leave most lanes idle, so the lanes run along its features instead.
    void distances_of_lone_query(Span<const Index> vectors, Vector out) const {
        const ConstVector query = queries_.point(columns_.ids()[0]);
        for (Index v = 0; v < vectors.size(); ++v) {
            store(out, WIDTH * v,
                  Doubles(squared_distance(terms_.points().point(vectors[v]), query)));
        }
    }

    void sparse_pairwise(Span<const Index> vectors, Index count, Vector out) const {
        const Index width = columns_.ids().size();
        if (count < width) {
            fill(out, 0.0);
        }
        for (Index q = 0; q < count; ++q) {
            const SparseRow row(queries_, columns_.ids()[q], terms_.points(), dots_);
            for (Index v = 0; v < vectors.size(); ++v) {
                out[width * v + q] = row.pairwise_value(vectors[v]);
            }
        }
    }

    // Add a block's terms to the scores of one pair, for one bundle of FITS fits.
    template <Index N, Index FITS>
    void sum_bundle(Index block, Index pair, Index bundle) const {
        // The sums take at most half of the registers, where the lanes allow that.
        constexpr Index IN_REGISTERS = registers::COUNT / 2 / FITS * Doubles::PER_REGISTER;
        constexpr Index COLUMNS = std::clamp(IN_REGISTERS, WIDTH, N);
        using Sums = Lanes<double, COLUMNS>;
        std::array<ConstVector, FITS> weights;
        std::array<Vector, FITS> scores;
        KRKGPU_UNROLL
        for (Index k = 0; k < FITS; ++k) {
            const Index fit = model_.fit_in(bundle, k);
            weights[k] = model_.coefficients_of(fit).from(model_.starts[pair]);
            scores[k] = scores_of(pair, fit, N);
        }
        for (Index q = 0; q < N; q += COLUMNS) {
            std::array<Sums, FITS> sums;
            KRKGPU_UNROLL
            for (Index k = 0; k < FITS; ++k) {
                sums[k] = block == 0 ? Sums(0.0) : Sums::load(scores[k], q);
            }
            for (const Terms::Term term : terms_.of(block, pair, bundle)) {
                const Sums entries = Sums::load(entries_, N * term.vector + q);
                KRKGPU_UNROLL
                for (Index k = 0; k < FITS; ++k) {
                    sums[k] = plus_product(sums[k], weights[k][term.place], entries);
                }
            }
            KRKGPU_UNROLL
            for (Index k = 0; k < FITS; ++k) {
                store(scores[k], q, sums[k]);
            }
        }
    }

    template <Index N>
    void sum_terms(Index block, Index pair) const {
        if (model_.fits == 1) {
            sum_bundle<N, 1>(block, pair, 0);
            return;
        }
        for (Index bundle = 0; bundle < model_.bundles(); ++bundle) {
            sum_bundle<N, Model::FITS_IN_BUNDLE>(block, pair, bundle);
        }
    }

    // Finish every pair's scores, and keep them or count their votes.
    template <Index N>
    void finish_pairs(const Answers& answers, Index first_query, Index count) {
        const Index last_block = terms_.blocks() - 1;
        Index pair = 0;
        for (Index first = 0; first < model_.classes; ++first) {
            for (Index second = first + 1; second < model_.classes; ++second, ++pair) {
                sum_terms<N>(last_block, pair);
                for (Index fit = 0; fit < model_.fits; ++fit) {
                    const Index place = fit * model_.pairs() + pair;
                    const Vector scores = scores_of(pair, fit, N);
                    store(scores, 0, Lanes<double, N>::load(scores, 0) + model_.intercepts[place]);
                    if (answers.pair_scores.empty()) {
                        const Index base = fit * model_.classes;
                        count_vote(scores, N * (base + first), N * (base + second));
                    } else {
                        const Index start = place * answers.queries.size() + first_query;
                        const Vector out = answers.pair_scores.part(start, count);
                        std::copy_n(scores.begin(), count, out.begin());
                    }
                }
            }
        }
    }

    // Add one pair's votes and scores to those of its two classes, which start at these places.
    KRKGPU_INLINE void count_vote(ConstVector scores, Index first, Index second) {
        for (Index q = 0; q < scores.size(); q += WIDTH) {
            const Doubles score = load(scores, q);
            store(votes_, first + q, load(votes_, first + q) + if_less(score, 0.0, 1.0, 0.0));
            store(votes_, second + q, load(votes_, second + q) + if_less(score, 0.0, 0.0, 1.0));
            store(sums_, first + q, load(sums_, first + q) - score);
            store(sums_, second + q, load(sums_, second + q) + score);
        }
    }

    // Write each query's winner and the scores of its classes, as `votes.class_scores` does.
    void record_votes(const Answers& answers, Index width, Index first_query, Index count) const {
        const Index queries = answers.queries.size();
        for (Index fit = 0; fit < model_.fits; ++fit) {
            const Index base = fit * model_.classes;
            for (Index q = 0; q < count; ++q) {
                Index winner = 0;
                for (Index code = 0; code < model_.classes; ++code) {
                    const double votes = votes_[width * (base + code) + q];
                    const double sum = sums_[width * (base + code) + q];
                    if (votes > votes_[width * (base + winner) + q]) {
                        winner = code;
                    }
                    answers.class_scores[(base + code) * queries + first_query + q] =
                        votes + sum / (3.0 * (std::abs(sum) + 1.0));
                }
                answers.winners[fit * queries + first_query + q] = winner;
            }
        }
    }

    const Terms& terms_;
    const Model& model_;
    const Points& queries_;
    Columns columns_;  // The queries of the present strip.
    Vector dots_;      // Of a sparse query with all points.
    Vector entries_;   // The vectors of a block by the queries.
    Vector scores_;    // Pairs by fits by queries.
    Vector votes_;     // Fits by classes by queries.
    Vector sums_;      // The same, for the scores.
};

}  // namespace krkgpu
