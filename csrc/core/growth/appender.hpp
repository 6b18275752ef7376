#pragma once

#include <unordered_map>

#include "growth/open_piece.hpp"
#include "replay/senders.hpp"
#include "replay/store/store.hpp"
#include "support/fork_safe_mutex.hpp"

namespace fastframes {

// Encodes steps, and appends them to a file. It keeps only the chunk that each stream is filling,
// and publishes a stream's steps when its episode ends. Hold `mutex()` around each call, as for
// Replay. A call that throws changes nothing, here or for the file's readers.
class Appender {
 public:
  // The fields that hold the codes of texts.
  struct TextFields {
    std::vector<size_t> observations, columns;
  };

  // Of `config`, only the fields and the threads count. `fields` describes them.
  Appender(Config config, std::string fields, TextFields text_fields,
           std::shared_ptr<EntryLog> log);

  std::mutex& mutex() const { return mutex_; }
  const Config& config() const { return config_; }  // Needs no lock.
  const Store& store() const { return no_steps_; }  // to read packets with

  // The texts of the next add or packet, by their codes.
  void expect_texts(std::map<Id, std::string> texts) { texts_ = std::move(texts); }
  // Returns the first of `places()`.
  Id add(const Steps& steps);
  // A packet that it has taken before has no places.
  void ingest(const Packet& packet);
  // For each step of the last of those two: its place among all that are published, or kNoId.
  std::span<const Id> places() const { return places_; }

  // Publishes the unfinished episodes of these streams.
  void flush(std::vector<Id> names);
  // Returns how many steps it dropped.
  size_t discard(Id stream) noexcept;
  // Whether those are of several episodes, as readers would see them.
  bool waits_with_several(Id stream) const;
  // Those with steps that are not published.
  std::vector<Id> waiting_streams() const;

 private:
  static constexpr size_t kNone = ~size_t{0};

  // What an add can take back by copying it.
  struct Progress {
    PieceRun run;             // what is not published
    std::optional<Row> last;  // its last step
    bool has_chunk = false;   // whether `frames_` has that step's
    bool has_break = false;   // whether a step of the run, after its first, does not follow
    uint64_t reach = 0;       // where its last bytes in the file end
  };
  // The last observation of a packet's stream, as a slice of each track.
  struct Ending {
    std::vector<Track> tracks;
    std::vector<size_t> places;
    uint64_t packet;  // its number
  };
  struct Stream {
    Progress progress;
    OpenPiece piece;
    std::unique_ptr<Ending> ending;
    size_t touched = kNone;  // its place in the journal
  };
  // One stream of the call under way, with enough to take the call back.
  struct Touched {
    Stream* stream;
    Progress before;
    std::optional<OpenPiece> piece{};  // the one that it had, if that is finished
    std::unique_ptr<Ending> ending{};  // its next
    size_t last_staged = kNone;
    std::vector<size_t> waiting{};  // its steps among `places_` that have none yet
  };
  struct Staged {
    size_t touched, input, previous;
    Row row;
    float discount;
  };

  template <class Work>
  void transact(Work work);
  void commit() noexcept;
  void roll_back(uint64_t cursor) noexcept;
  Touched& touch(Id name);

  void stage(const Steps& steps, size_t input);
  void check_staged(const Steps& steps);
  void store_staged(const Steps& steps, size_t place);
  void note_texts(const Steps& steps, size_t input, OpenPiece& piece);
  static std::unique_ptr<Ending> ending_of(std::span<const TrackView> tracks, size_t last,
                                           uint64_t packet);
  bool goes_on(const Stream& stream, std::span<const TrackView> tracks) const;

  void add_row(Touched& touched, Row row, float discount, const Byte* columns, size_t place);
  std::span<const TrackView> tracks_of(const Stream& stream, bool is_finished);
  void finish_piece(Touched& touched, std::span<const TrackView> tracks);
  void end_run(Touched& touched);
  void drop_chunk(uint32_t slot) noexcept;
  void make_room(uint32_t slot) noexcept;

  mutable ForkSafeMutex mutex_;
  const Config config_;
  const std::string fields_;
  const TextFields text_fields_;
  const std::shared_ptr<EntryLog> log_;
  const Store no_steps_;
  FrameStore frames_;
  AddCheck check_;
  Senders senders_;
  std::unordered_map<Id, Stream> streams_;
  std::vector<ByteVector> spare_;  // for each field, the memory of a finished track

  // Working memory of a call.
  std::map<Id, std::string> texts_;
  std::vector<Touched> journal_;
  std::vector<Staged> staged_;
  std::vector<PieceRun> runs_;
  uint64_t next_place_ = 0;
  std::vector<Id> places_;
  std::vector<uint32_t> finished_chunks_;
  std::vector<TrackView> views_;
  std::vector<Track> simplified_;
  ByteVector columns_, codes_;
};

}  // namespace fastframes
