#pragma once

#include <list>
#include <optional>

#include "replay/sample/sequence_index.hpp"

namespace fastframes {

// Returns a priority that is finite and not negative, and throws for any other.
double checked_priority(double priority);

// Ids and their importance weights. kNoId stands for padding.
struct Draw {
  std::vector<Id> ids;
  std::vector<float> weights;
};

// The sequences that start at `first`, each with its start's weight, and 0 on padding.
Draw sequences_of(const Rows& rows, const Draw& first, size_t length, Boundary boundary);

// Chooses which of `rows` to sample, uniformly or by priority. Not thread safe. A call that throws
// changes nothing. What is stored for a priority p is its weight, p to the power of alpha.
class Sampler {
 public:
  Sampler(const Config& config, const Rows& rows);  // Both must outlive it.

  // No sum of weights up to this overflows.
  static constexpr double kMaxWeight = 1e290;

  const SumTree* priorities() const { return priorities_ ? &*priorities_ : nullptr; }
  double largest_weight() const { return largest_weight_; }
  // Of a row held, with priorities. It is worked out from the weight, to about 14 digits.
  double priority(Id id) const;

  // Around Store::add: the first checks and allocates, and the second takes the new rows in.
  void prepare_add(const Steps& steps);
  void prepare_add(std::span<const double> priorities);  // NaN for the largest seen
  void finish_add() noexcept;

  void update_priorities(std::span<const Id> ids, const Source& values);
  void reset_priorities() noexcept;  // to 1, which is then the largest seen
  void relink(std::span<const Id> ids) noexcept;
  void forget_open_ends() noexcept;  // Call when `terminated` may have changed.
  void clear() noexcept;

  // With `needs_next_obs`, open ends are not drawn. With `among`, which ascends, only those are.
  Draw transitions(Random& random, size_t count, double beta, bool needs_next_obs,
                   const std::vector<Id>* among = nullptr);
  // Likewise, by each sequence's last step.
  Draw sequences(Random& random, size_t count, size_t length, Boundary boundary, double beta,
                 bool needs_next_obs, const std::vector<Id>* among);

 private:
  friend class Loader;

  double weight_of(double priority) const;
  const SumTree& starts(SequenceIndex::Kind kind);
  std::vector<Id> draw(const SumTree* tree, Random& random, size_t count) const;
  void replace_open_ends(Random& random, std::vector<Id>& ids);
  std::vector<Id> steps(Random& random, size_t count, bool needs_next_obs,
                        const std::vector<Id>* among);
  std::vector<Id> first_steps(Random& random, size_t count, size_t length, Boundary boundary,
                              const std::vector<Id>* among);
  std::vector<Id> whole_first_steps(Random& random, size_t count, size_t length, Boundary boundary,
                                    const std::vector<Id>* among);
  Draw weighed(std::vector<Id> ids, double beta) const;

  const Config& config_;
  const Rows& rows_;
  std::optional<SumTree> priorities_;
  double largest_weight_ = 1;
  std::vector<double> incoming_;
  std::list<SequenceIndex> indexes_;  // the last used first
};

}  // namespace fastframes
