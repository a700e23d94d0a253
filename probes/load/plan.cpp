#include "plan.h"

#include <fstream>
#include <map>
#include <stdexcept>

namespace load {
namespace {

std::vector<std::string> readLines(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

}  // namespace

Plan Plan::parse(int argc, char** argv) {
  std::map<std::string, std::string> given;
  for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
    const size_t equals = argument.find('=');
    given[argument.substr(0, equals)] = argument.substr(equals + 1);
  }
  const auto text = [&](const std::string& name) {
    if (!given.contains(name)) throw std::runtime_error("the argument " + name + "=... is missing");
    return given[name];
  };
  const auto count = [&](const std::string& name) { return static_cast<uint32_t>(std::stoul(text(name))); };

  return {
      .dialect = text("dialect"),
      .port = static_cast<uint16_t>(count("port")),
      .subscribers = count("subscribers"),
      .publishers = count("publishers"),
      .topics = count("topics"),
      .prefix = text("prefix"),
      .subscribe = text("subscribe"),
      .payloadBytes = count("payloadBytes"),
      .tokens = given.contains("tokenFile") ? readLines(given["tokenFile"]) : std::vector<std::string>{""},
  };
}

}  // namespace load
