#include "handle.h"

#include "check.h"

namespace millrace {
namespace {

Handle addTo(HandleTable<Handle>& table) {
  return table.add([](Handle handle) { return std::make_unique<Handle>(handle); });
}

const Test finding("finds what it holds, and nothing by any other handle", [] {
  HandleTable<Handle> table;
  const Handle first = addTo(table);
  const Handle second = addTo(table);
  check(*table.find(first) == first && *table.find(second) == second);
  check(table.find(kNoHandle) == nullptr && table.find(second + 1) == nullptr);
  table.remove(first);
  check(table.find(first) == nullptr && table.all() == std::vector{table.find(second)});
});

const Test staleHandles("does not give a stale handle to any of the next 100,000 connections", [] {
  HandleTable<Handle> table;
  const Handle stale = addTo(table);
  table.remove(stale);
  for (int count = 0; count < 100'000; count++) {
    const Handle handle = addTo(table);
    check(handle != kNoHandle && handle <= INT32_MAX && table.find(stale) == nullptr);
    table.remove(handle);
  }
});

}  // namespace
}  // namespace millrace
