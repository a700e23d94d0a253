#include "plan.h"

#include <fstream>
#include <map>
#include <sstream>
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

std::vector<uint16_t> splitPorts(const std::string& list) {
  std::istringstream parts(list);
  std::vector<uint16_t> ports;
  for (std::string part; std::getline(parts, part, ',');) ports.push_back(static_cast<uint16_t>(std::stoul(part)));
  return ports;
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
  const bool isRecords = given.contains("recordsEach");

  return {
      .dialect = text("dialect"),
      .subscriberPorts = splitPorts(text("subscriberPorts")),
      .publisherPorts = splitPorts(text("publisherPorts")),
      .tls = given["tls"] == "true",
      .subscribers = count("subscribers"),
      .publishers = count("publishers"),
      .topics = count("topics"),
      .prefix = text("prefix"),
      .subscribe = isRecords ? "" : text("subscribe"),
      .payloadBytes = isRecords ? 0 : count("payloadBytes"),
      .recordsEach = isRecords ? count("recordsEach") : 0,
      .shape = given.contains("shape") ? text("shape") : "",
      .items = given.contains("shape") ? count("items") : 0,
      .tokens = given.contains("tokenFile") ? readLines(given["tokenFile"]) : std::vector<std::string>{""},
  };
}

}  // namespace load
