#include "value-scanner.h"

#include "check.h"
#include "pieces.h"

namespace millrace {
namespace {

Flaw flawOf(std::string_view text) { return scanValues(hex(text), 4).flaw; }

const Test everyType("takes a value of each type, and refuses it cut at any byte", [] {
  for (const char* text : {"00",
                           "7f",
                           "e0",
                           "c0",
                           "c2",
                           "c3",
                           "cc 01",
                           "cd 01 02",
                           "ce 01 02 03 04",
                           "cf 01 02 03 04 05 06 07 08",
                           "d0 01",
                           "d1 01 02",
                           "d2 01 02 03 04",
                           "d3 01 02 03 04 05 06 07 08",
                           "ca 01 02 03 04",
                           "cb 01 02 03 04 05 06 07 08",
                           "a2 c3 a9",
                           "d9 01 61",
                           "da 00 01 61",
                           "db 00 00 00 01 61",
                           "c4 01 ff",
                           "c5 00 01 ff",
                           "c6 00 00 00 01 ff",
                           "92 01 90",
                           "dc 00 01 c0",
                           "dd 00 00 00 01 c0",
                           "81 a1 61 80",
                           "de 00 01 a0 c0",
                           "df 00 00 00 01 d9 01 61 c0",
                           "d6 ff 00 00 00 01",
                           "d7 ff 00 00 00 04 00 00 00 01",
                           "c7 0c ff 00 00 00 00 ff ff ff ff ff ff ff ff",
                           "c8 00 04 ff 00 00 00 01",
                           "c9 00 00 00 04 ff 00 00 00 01"}) {
    const Buffer value = hex(text);
    const Scan twice = scanValues(join({value, value}), 4);
    check(twice.flaw == Flaw::None && twice.values == 2);
    for (size_t size = 1; size < value.size(); size++) {
      const Scan cut = scanValues(copyOf(join({value, copyOf(Bytes(value).first(size))})), 4);
      check(cut.flaw == Flaw::Malformed && cut.values == 1);
    }
  }
});

const Test hugeClaims("refuses lengths that the bytes do not back, and the unused tag", [] {
  for (const char* text : {"dd ff ff ff ff 00", "df ff ff ff ff a0 00", "db ff ff ff ff 61", "c6 ff ff ff ff 00",
                           "c9 ff ff ff ff ff", "c1"}) {
    check(flawOf(text) == Flaw::Malformed);
  }
});

const Test depth("counts arrays and maps against the depth, empty ones too", [] {
  check(flawOf("91 81 a0 91 90") == Flaw::None);
  check(flawOf("91 81 a0 91 91 90") == Flaw::TooDeep);
  check(flawOf("91 81 a0 91 91 80") == Flaw::TooDeep);
  check(scanValues(Buffer(1'000'000, 0x91), 512).flaw == Flaw::TooDeep);
});

const Test keys("takes only valid strings as keys, and __proto__ in no encoding", [] {
  for (const char* text : {"81 01 00", "81 c0 00", "81 c4 01 61 00", "81 90 00"}) {
    check(flawOf(text) == Flaw::KeyNotString);
  }
  check(flawOf("81 a1 ff 00") == Flaw::BadUtf8 && flawOf("91 a1 c3") == Flaw::BadUtf8);
  const Buffer proto = hex("5f 5f 70 72 6f 74 6f 5f 5f");
  for (const char* head : {"a9", "d9 09", "da 00 09", "db 00 00 00 09"}) {
    check(scanValues(join({hex("81"), hex(head), proto, hex("00")}), 4).flaw == Flaw::ProtoKey);
    check(scanValues(join({hex("81 a0"), hex(head), proto}), 4).flaw == Flaw::None);
  }
});

const Test extensions("takes no extension but a timestamp that fits a Date", [] {
  for (uint8_t type = 0; type < 0xff; type++) {
    check(scanValues(Buffer{0xd6, type, 0, 0, 0, 0}, 4).flaw == Flaw::Extension);
  }
  for (const char* text : {"d7 ff ee 6b 27 fc 00 00 00 00", "c7 0c ff 00 00 00 00 00 00 07 db a8 21 80 00",
                           "c7 0c ff 00 00 00 00 ff ff f8 24 57 de 80 00"}) {
    check(flawOf(text) == Flaw::None);
  }
  for (const char* text :
       {"d4 ff 00", "c7 00 ff", "d7 ff ee 6b 28 00 00 00 00 00", "c7 0c ff 3b 9a ca 00 00 00 00 00 00 00 00 00",
        "c7 0c ff 00 00 00 01 00 00 07 db a8 21 80 00", "c7 0c ff 00 00 00 00 ff ff f8 24 57 de 7f ff"}) {
    check(flawOf(text) == Flaw::BadTimestamp);
  }
});

}  // namespace
}  // namespace millrace
