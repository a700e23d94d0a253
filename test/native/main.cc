#include "check.h"

int main(int count, char** arguments) {
  using millrace::Test;
  for (const Test* test = Test::last; count == 2 && test != nullptr; test = test->previous) {
    if (std::string_view(test->title) != arguments[1]) continue;
    test->body();
    return 0;
  }
  std::fputs("Give the title of one test\n", stderr);
  return 2;
}
