#pragma once

#include <span>

#include "bytes.h"

namespace millrace {

class Hub;

/// What JavaScript tells the core. A command is its number and the words listed, where `bytes` is two: an offset and a
/// size in the data that comes with the commands. Mirrored in core/commands.ts.
enum class Command : uint8_t {
  /// bytes, except, whether conflatable, count, that many audiences
  Publish,
  /// connection, bytes
  Send,
  /// seat, audience, connection
  Join,
  /// seat
  Leave,
  /// connection, bytes, opcode
  SendFrame,
  /// connection, bytes
  SendLines,
  /// connection, bytes, how many of them are the farewell; the rest are the close frame's payload
  Close,
  /// connection, for this and the next four
  Abort,
  Pause,
  Resume,
  NotifyWhenDrained,
  Widen,
  /// connection, the three fields of a `Connection::Meter`
  Meter,
  /// count, that many audiences, whose connections the next Publish leaves out
  Exclude,
  /// connection, bytes, which overtake any output that waits for the connection's window
  SendAhead,
  /// connection
  TakeGroups,
  /// No words, for this and the next
  BeginGroup,
  EndGroup,
  /// bytes of an event, the first two fields of a `RouteCache::Route`, count, that many audiences
  CacheRoute,
  /// No words
  ClearRoutes,
};

/// Carries out `words` in order. A command for a connection that is gone does nothing.
void applyCommands(Hub& hub, std::span<const uint32_t> words, Bytes data);

}  // namespace millrace
