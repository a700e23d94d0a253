// The load generator. Its arguments are a `Plan`. It connects and reports, then takes commands on standard input, one a
// line, and answers each with a line of JSON:
//
//   round EVENTS PER_SECOND   publish that many events (all at once at a rate of 0) and wait for every delivery
//   status                    count the connections
//
// An empty line cuts short what is under way, and has no answer of its own. The end of input ends the program.

#include <unistd.h>

#include <csignal>
#include <iostream>
#include <optional>
#include <sstream>

#include "generator.h"

namespace {

// Unbuffered, so that epoll sees whatever is still unread.
std::optional<std::string> readLine() {
  std::string line;
  for (char byte = 0; read(STDIN_FILENO, &byte, 1) == 1; line += byte) {
    if (byte == '\n') return line;
  }
  return std::nullopt;
}

void answer(const std::string& json) { std::cout << json << '\n' << std::flush; }

void serve(load::Generator& generator) {
  answer(generator.connect());
  for (;;) {
    generator.awaitInput();
    const auto line = readLine();
    if (!line) return;
    std::string command;
    uint32_t events = 0;
    uint32_t perSecond = 0;
    std::istringstream(*line) >> command >> events >> perSecond;
    if (command == "round") answer(generator.playRound(events, perSecond));
    if (command == "status") answer(generator.status());
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);  // A write to a closed connection must not end the program.
  try {
    const auto plan = load::Plan::parse(argc, argv);
    const auto dialect = load::makeDialect(plan);
    load::Generator generator(plan, *dialect);
    serve(generator);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
