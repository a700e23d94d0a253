#include "dialect.h"

#include <stdexcept>

#include "dialects/centrifugo.h"
#include "dialects/deepstream-records.h"
#include "dialects/floor.h"
#include "dialects/millrace-json.h"
#include "dialects/millrace-quote-events.h"
#include "dialects/millrace-records.h"
#include "dialects/nats.h"
#include "dialects/server-sent-events.h"
#include "dialects/socket-io.h"
#include "dialects/uwebsockets.h"

namespace load {

std::unique_ptr<Dialect> makeDialect(const Plan& plan) {
  const std::string& name = plan.dialect;
  const std::string selector = plan.hasSelector() ? plan.subscribe : "";
  if (name == "millrace") return std::make_unique<Millrace>();
  if (name == "floor" && plan.hasRooms()) return std::make_unique<FloorWithRooms>();
  if (name == "floor") return std::make_unique<Floor>();
  if (name == "nats") return std::make_unique<Nats>();
  if (name == "uwebsockets") return std::make_unique<UWebSockets>();
  if (name == "uwebsockets-batched") return std::make_unique<BatchedUWebSockets>();
  if (name == "centrifugo") return std::make_unique<CentrifugoProtobuf>(selector);
  if (name == "centrifugo-json") return std::make_unique<CentrifugoJson>(selector);
  if (name == "centrifugo-sse") return std::make_unique<CentrifugoSse>(selector);
  if (name == "millrace-json") return std::make_unique<MillraceJson>();
  if (name == "millrace-sse") return std::make_unique<MillraceSse>();
  if (name == "deepstream") return std::make_unique<Deepstream>();
  if (name == "socket.io") return std::make_unique<SocketIo>();
  if (name == "millrace-records") return std::make_unique<MillraceRecords>();
  if (name == "millrace-quote-events") return std::make_unique<MillraceQuoteEvents>();
  if (name == "deepstream-records") return std::make_unique<DeepstreamRecords>();
  throw std::runtime_error("there is no dialect called " + name);
}

}  // namespace load
