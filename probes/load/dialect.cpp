#include "dialect.h"

#include <stdexcept>

#include "dialects/deepstream.h"
#include "dialects/floor.h"
#include "dialects/millrace.h"
#include "dialects/nats.h"
#include "dialects/socket-io.h"
#include "dialects/uwebsockets.h"

namespace load {

std::unique_ptr<Dialect> makeDialect(const std::string& name) {
  if (name == "millrace") return std::make_unique<Millrace>();
  if (name == "floor") return std::make_unique<Floor>();
  if (name == "nats") return std::make_unique<Nats>();
  if (name == "uwebsockets") return std::make_unique<UWebSockets>();
  if (name == "deepstream") return std::make_unique<Deepstream>();
  if (name == "socket.io") return std::make_unique<SocketIo>();
  throw std::runtime_error("there is no dialect called " + name);
}

}  // namespace load
