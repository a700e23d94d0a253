// The exports of the WebAssembly module. An instance holds one hub, all of whose connections are hosted. Its one
// caller, core/portable-hub.ts, copies bytes in and out. core/portable-module.ts describes the functions.

#include <memory>
#include <optional>

#include "../hub.h"
#include "imports.h"

namespace millrace {
namespace {

// Steady load stays below this, and so never allocates.
constexpr size_t kRetainedTransferBytes = size_t{256} * 1024;

class ImportedLoop final : public EventLoop {
 public:
  void wake() override { wakeLoop(); }
  [[nodiscard]] uint64_t nowNs() const override { return static_cast<uint64_t>(nowMs() * 1e6); }
};

/// Memory that is not cleared first, so that the pages which are never used cost nothing.
template <typename T>
class Uncleared {
 public:
  explicit Uncleared(size_t size) : items_(new T[size]), size_(size) {}
  [[nodiscard]] std::span<T> span() const { return {items_.get(), size_}; }

 private:
  std::unique_ptr<T[]> items_;
  size_t size_;
};

struct Instance {
  Instance(const Settings& settings, size_t stagingBytes, size_t commandWords)
      : inbox(Inbox::bytesNeeded(std::max(settings.batchBytes, settings.messageBytes))),
        data(stagingBytes),
        commands(commandWords),
        hub(loop, settings, {inbox.span(), notices.span(), commands.span(), data.span()}) {
    commands.span()[0] = 0;
  }

  Uncleared<uint8_t> inbox;
  Uncleared<uint32_t> notices{Inbox::wordsNeeded()};
  Uncleared<uint8_t> data;
  Uncleared<uint32_t> commands;
  ImportedLoop loop;
  Hub hub;
  /// Holds the bytes that go into one call.
  Uncleared<uint8_t> transfer{kRetainedTransferBytes};
  /// What the last `collect` of this turn gave.
  std::shared_ptr<Block> output;
  /// What the last `takeSkipped` or `stats` gave.
  Buffer result;
};

// It ends with the module's memory.
Instance* instance = nullptr;

Bytes transferred(size_t size) { return instance->transfer.span().first(size); }

template <typename T>
void addToResult(T value) {
  append(instance->result, {reinterpret_cast<const uint8_t*>(&value), sizeof value});
}

}  // namespace

// The linter compiles this for the host, which has no such attribute.
// NOLINTBEGIN(clang-diagnostic-unknown-attributes)

[[clang::export_name("create")]] void create(uint32_t windowMs, uint32_t batchBytes, uint32_t messageBytes,
                                             uint32_t depth, size_t conflateBytes, size_t unsentBytes,
                                             size_t bufferedBytes, size_t compressBytes, size_t stagingBytes,
                                             size_t commandWords) {
  instance = new Instance(
      {windowMs, batchBytes, messageBytes, depth, conflateBytes, unsentBytes, bufferedBytes, compressBytes},
      stagingBytes, commandWords);
}

[[clang::export_name("inboxAt")]] const void* inboxAt() { return instance->inbox.span().data(); }
[[clang::export_name("inboxBytes")]] size_t inboxBytes() { return instance->inbox.span().size(); }
[[clang::export_name("noticesAt")]] const void* noticesAt() { return instance->notices.span().data(); }
[[clang::export_name("noticeWords")]] size_t noticeWords() { return instance->notices.span().size(); }
[[clang::export_name("dataAt")]] const void* dataAt() { return instance->data.span().data(); }
[[clang::export_name("commandsAt")]] const void* commandsAt() { return instance->commands.span().data(); }
[[clang::export_name("outputAt")]] const void* outputAt() { return instance->output->bytes().data(); }
[[clang::export_name("resultAt")]] const void* resultAt() { return instance->result.data(); }

[[clang::export_name("reserveTransfer")]] void* reserveTransfer(size_t size) {
  size = std::max(size, kRetainedTransferBytes);
  if (size != instance->transfer.span().size()) instance->transfer = Uncleared<uint8_t>(size);
  return instance->transfer.span().data();
}

[[clang::export_name("beginTurn")]] uint32_t beginTurn() { return instance->hub.beginTurn(); }
[[clang::export_name("sealedBytes")]] size_t sealedBytes() { return instance->hub.inbox().sealedBytes(); }

[[clang::export_name("endTurn")]] double endTurn() {
  instance->output.reset();
  instance->result = Buffer();
  reserveTransfer(0);
  const std::optional<uint64_t> sleepNs = instance->hub.endTurn();
  return sleepNs ? static_cast<double>(*sleepNs) / 1e6 : -1;
}

[[clang::export_name("isAhead")]] bool isAhead(Handle handle) { return instance->hub.isAhead(handle); }

[[clang::export_name("host")]] Handle host(Format format) { return instance->hub.host(format); }

[[clang::export_name("compress")]] void compress(Handle handle, uint8_t windowBits) {
  instance->hub.find(handle)->compress(windowBits);
}

[[clang::export_name("feed")]] void feed(Handle handle, size_t size) {
  if (HostedTransport* hosted = instance->hub.findHosted(handle)) hosted->feed(transferred(size));
}

[[clang::export_name("hangUp")]] void hangUp(Handle handle) {
  if (HostedTransport* hosted = instance->hub.findHosted(handle)) hosted->hangUp();
}

[[clang::export_name("collect")]] ptrdiff_t collect(Handle handle) {
  HostedTransport* hosted = instance->hub.findHosted(handle);
  const std::shared_ptr<Block> output = hosted == nullptr ? nullptr : hosted->collect();
  if (!output || output->bytes().empty()) return 0;
  // The subscribers of a topic are collected one after another, and comparing costs less than a new buffer.
  const std::shared_ptr<Block> latest = std::exchange(instance->output, output);
  if (latest == output || (latest && std::ranges::equal(latest->bytes(), output->bytes()))) return -1;
  return static_cast<ptrdiff_t>(output->bytes().size());
}

[[clang::export_name("takeSkipped")]] size_t takeSkipped(Handle handle, bool evenIfFull) {
  Connection* connection = instance->hub.find(handle);
  const auto skipped = connection == nullptr ? nullptr : connection->takeSkipped(evenIfFull);
  if (!skipped) return 0;
  instance->result.clear();
  for (const std::string& name : skipped->names()) {
    addToResult<uint32_t>(name.size());
    instance->result.insert(instance->result.end(), name.begin(), name.end());
  }
  if (skipped->withholdsEnd()) addToResult<uint32_t>(0);
  return instance->result.size();
}

[[clang::export_name("unsentBytes")]] double unsentBytes(Handle handle) {
  const Connection* connection = instance->hub.find(handle);
  return connection == nullptr ? 0 : static_cast<double>(connection->unsentBytes());
}

[[clang::export_name("stats")]] size_t stats() {
  Hub& hub = instance->hub;
  const Traffic& traffic = hub.traffic();
  instance->result.clear();
  for (const uint64_t value : {traffic.bytesIn, traffic.messagesIn, hub.fanOut().deliveries(), traffic.bytesOut,
                               uint64_t{hub.bufferedBytes()}, uint64_t{hub.countBehind()}}) {
    addToResult(static_cast<double>(value));
  }
  for (const uint64_t count : traffic.batches) addToResult(static_cast<double>(count));
  return instance->result.size();
}

[[clang::export_name("apply")]] void apply() { instance->hub.apply(); }

[[clang::export_name("applyOne")]] void applyOne(uint32_t words, size_t size) {
  instance->hub.apply(words, transferred(size));
}

[[clang::export_name("forward")]] uint32_t forward(uint32_t first, uint32_t end, Handle handle, uint32_t access) {
  return instance->hub.forward(first, end, handle, access);
}

[[clang::export_name("forwardBatch")]] size_t forwardBatch(size_t size, uint32_t access) {
  return instance->hub.forwardBatch(transferred(size), access);
}

// NOLINTEND(clang-diagnostic-unknown-attributes)

}  // namespace millrace
