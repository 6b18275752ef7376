#pragma once

#include <utility>

#include "growth/run_reader.hpp"

namespace fastframes {

// Reads the entries of a file, and later those that have come since. It keeps no descriptor, takes
// no lock, and is not thread safe. Damage throws FormatError, once all before it has been given.
class Follower {
 public:
  struct Setting {
    std::string path;
    bool leaves_frames = false;  // in the file, as for a dataset
    uint64_t salt = 0;           // Unless it is 0, streams get names that no other file's have.
    bool skips_damage = false;
    std::shared_ptr<const InputFile> file{};  // a mapping that there is already
  };
  // Steps that were skipped, after so many others. All count from the first entry.
  struct Loss {
    uint64_t first_step, steps, first_episode, episodes;
    bool is_known;  // If not, no later entry says how many they were.
  };
  struct Steps {
    Packet packet{};
    std::set<std::string> texts{};
    // Where the follower is after them.
    Published end;
    size_t entries = 0;
    uint64_t last_header = 0, piece_bytes = 0;
  };

  // The entries start at `offset`.
  Follower(Setting setting, uint64_t offset);

  const Published& published() const { return published_; }
  bool leaves_frames() const { return setting_.leaves_frames; }
  size_t entries() const { return entries_; }
  std::vector<std::string> take_metadata() { return std::exchange(metadata_, {}); }
  const std::vector<Loss>& losses() const { return losses_; }

  // Whether the file still has the last entry that was read.
  bool is_unchanged(int descriptor) const;
  // How many steps all entries have, by their headers.
  uint64_t count_steps(int descriptor) const;

  // Passes over entries without steps, and returns the fields of the next that has some. It stops
  // at the end, or when `entries()` is `limit`.
  std::optional<std::string> peek(int descriptor, size_t limit);
  // Call after `peek` has found fields. It reads some entries, and `pass` moves on behind them.
  Steps read(int descriptor, size_t limit, const Store& receiver, const FieldOrder& order);
  void pass(const Steps& steps) noexcept;

 private:
  struct Entry {
    uint64_t offset;
    EntryHeader header;
    std::string metadata{}, fields{};
    std::vector<PieceRun> runs{};
  };

  std::optional<Entry> next_entry(int descriptor, const Published& before);
  std::optional<Entry> read_entry(int descriptor, const Published& before);
  bool skip_damage(int descriptor);
  void note_loss(const Published& from, uint64_t steps, uint64_t episodes, bool is_known = true);
  uint64_t read_runs(RunReader& reader, const RunReader::Room& room, const Entry& entry,
                     Published before, uint64_t piece_bytes);
  void map_up_to(int descriptor, uint64_t end);

  Setting setting_;
  const uint64_t start_;
  Published published_;
  size_t entries_ = 0;
  uint64_t last_header_ = 0;
  uint64_t piece_bytes_ = 0;  // of all that were read
  uint64_t size_ = 0;         // the file's, when last asked
  bool is_after_loss_ = false;
  std::string fields_;
  std::vector<std::string> metadata_;
  std::vector<Loss> losses_;
  ByteVector index_;  // of the entry that was read last
};

}  // namespace fastframes
