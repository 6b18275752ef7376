#pragma once

#include "codec/extent.hpp"
#include "codec/packed_track.hpp"
#include "codec/track.hpp"
#include "codec/track_reader.hpp"

namespace fastframes {

// The frames that a batch still lacks, as a list of *jobs*: observations of one track, and where
// they go. It is made under a buffer's mutex and keeps alive what it will read, so that it can run
// without the mutex, on any threads, whatever the buffer does meanwhile. The outputs are borrowed.
class Decoding {
 public:
  // What each target of a job takes.
  struct Shape {
    Shape(size_t stored_size, const Transform* through = nullptr)
        : size(through ? through->output_size() : stored_size), transform(through) {}

    size_t size;
    const Transform* transform;
  };

  // A `thread_limit` of 0 is all usable CPUs.
  explicit Decoding(size_t thread_limit = 1) : thread_limit_(thread_limit) {}

  // How many threads `bytes` of output are worth.
  static size_t threads_worth(size_t bytes, size_t thread_limit);

  void reserve(size_t jobs, size_t targets);
  // Each adds a job. The targets ascend. The track's bytes and the transform must outlive the
  // decoding, which `held` can see to.
  void add(const Byte* packed_track, std::span<const Target> targets, Shape shape);
  void add(const TrackView& track, std::span<const Target> targets, Shape shape);
  // For an observation that lies in memory as it is.
  void add_bare(const Byte* observation, Target target, const Transform& transform);
  // For a track that another thread may append to or free. This holds what it needs of it.
  void add_growing(const Track& track, std::span<Target> targets, Shape shape);
  // Takes over the jobs of another.
  void absorb(Decoding&& other);
  HeldBytes& held() { return held_; }
  // Call for each chunk of a job that has extents. They are held.
  void note(const std::shared_ptr<const Extents>& extents);

  size_t job_count() const { return jobs_.size(); }
  size_t threads() const { return std::min(threads_worth(bytes_, thread_limit_), job_count()); }
  // How many jobs a thread should take at a time, if others take some too.
  size_t jobs_per_task(size_t threads) const;
  bool bypasses_cache() const;

  // Has the kernel read all that the jobs need of files, side by side and not one fault at a time.
  void ask_for_pages() const;

  // These throw std::invalid_argument on damage. The first does it all, on the thread pool.
  void run() const;
  void run(size_t first_job, size_t count, TrackReader& reader) const;

 private:
  static constexpr size_t kMaxJobsPerTask = 64;

  struct Job {
    const Byte* packed;  // or null, for `views_[view]`
    size_t view;
    size_t first_target, target_count;
    const Transform* transform;
  };

  void add_job(const Byte* packed, std::span<const Target> targets, Shape shape);

  size_t thread_limit_;
  size_t bytes_ = 0;
  std::vector<Job> jobs_;
  std::vector<Target> targets_;
  std::vector<TrackView> views_;
  HeldBytes held_;
  bool reads_disk_ = false;
  Track slice_;  // working memory of `add_growing`
};

}  // namespace fastframes
