#include "split-messages.h"

namespace millrace {
namespace {

void checkMessages(const Buffer& stream, const Split& expected) {
  forEverySplit(stream, [&](const Pieces& pieces) { check(splitMessages(pieces, 128) == expected); });
}

const Test wholeMessages("cuts a stream into its messages, with each width of prefix", [] {
  const Buffer small = hex("01 03");
  const Buffer largest = join({hex("80 01"), Buffer(128, 7)});
  const Buffer padded = hex("82 80 80 00 08 01");
  checkMessages(join({small, largest, padded, small}), {{small, largest, padded, small}});
});

const Test unfinished("holds what has arrived of a message, and not what it announced",
                      [] { checkMessages(hex("01 03 7f 10 01"), {.messages = {hex("01 03")}, .heldBytes = 3}); });

const Test badLengths("refuses a length of zero, of five bytes or past the limit", [] {
  checkMessages(hex("01 03 00 01 03"), {{hex("01 03")}, Fault::BadLength});
  checkMessages(hex("80 00"), {.fault = Fault::BadLength});
  checkMessages(hex("81 80 80 80 00 03"), {.fault = Fault::BadLength});
  checkMessages(hex("81 01"), {.fault = Fault::MessageTooLarge});
  checkMessages(hex("ff ff ff 7f"), {.fault = Fault::MessageTooLarge});
});

const Test noCopy("does not copy a message that arrives whole", [] {
  Budget budget;
  MessageSplitter splitter(128, budget);
  const Buffer stream = hex("02 08 01");
  Bytes input = stream;
  check(splitter.next(input).message.data() == stream.data());
});

const Test names("finds a message's name in each encoding of a string", [] {
  for (const char* text :
       {"04 10 a2 61 62", "06 10 d9 02 61 62 c0", "06 10 da 00 02 61 62", "08 10 db 00 00 00 02 61 62"}) {
    check(copyOf(nameOf(hex(text))) == hex("61 62"));
  }
});

}  // namespace
}  // namespace millrace
