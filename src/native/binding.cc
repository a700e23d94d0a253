// With tls-binding.cc, all that knows Node-API. Its one caller, core/addon.ts, has validated every argument.

#include <napi.h>
#include <sys/file.h>

#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <memory>

#include "hub.h"
#include "poll-set.h"
#include "socket-transport.h"
#include "tls-binding.h"
#include "tls-transport.h"
#include "typed-array.h"
#include "uv-loop.h"

namespace millrace {
namespace {

uint32_t uintOf(Napi::Value value) { return value.As<Napi::Number>().Uint32Value(); }

Settings settingsOf(Napi::Object object) {
  const auto size = [&](const char* key) {
    return static_cast<size_t>(object.Get(key).As<Napi::Number>().Int64Value());
  };
  return {
      .windowMs = uintOf(object.Get("windowMs")),
      .batchBytes = uintOf(object.Get("batchBytes")),
      .messageBytes = uintOf(object.Get("messageBytes")),
      .depth = uintOf(object.Get("depth")),
      .conflateBytes = size("conflateBytes"),
      .unsentBytes = size("unsentBytes"),
      .bufferedBytes = size("bufferedBytes"),
      .compressBytes = size("compressBytes"),
  };
}

class HubBinding : public Napi::ObjectWrap<HubBinding> {
 public:
  static Napi::Function define(Napi::Env env) {
    return DefineClass(env, "Hub",
                       {
                           StaticMethod<&HubBinding::inboxSize>("inboxSize"),
                           InstanceMethod<&HubBinding::adopt>("adopt"),
                           InstanceMethod<&HubBinding::adoptTls>("adoptTls"),
                           InstanceMethod<&HubBinding::host>("host"),
                           InstanceMethod<&HubBinding::compress>("compress"),
                           InstanceMethod<&HubBinding::feed>("feed"),
                           InstanceMethod<&HubBinding::keepUpWith>("keepUpWith"),
                           InstanceMethod<&HubBinding::hangUp>("hangUp"),
                           InstanceMethod<&HubBinding::collect>("collect"),
                           InstanceMethod<&HubBinding::takeSkipped>("takeSkipped"),
                           InstanceMethod<&HubBinding::unsentBytes>("unsentBytes"),
                           InstanceMethod<&HubBinding::stats>("stats"),
                           InstanceMethod<&HubBinding::apply>("apply"),
                           InstanceMethod<&HubBinding::applyOne>("applyOne"),
                           InstanceMethod<&HubBinding::forward>("forward"),
                           InstanceMethod<&HubBinding::forwardBatch>("forwardBatch"),
                           InstanceMethod<&HubBinding::wake>("wake"),
                           InstanceMethod<&HubBinding::destroy>("destroy"),
                       });
  }

  /// new Hub(settings, { inbox, notices, commands, data }, onNotices). It lives until `destroy`, or until its thread
  /// ends.
  explicit HubBinding(const Napi::CallbackInfo& info)
      : ObjectWrap(info),
        memory_(Napi::Persistent(info[1].As<Napi::Object>())),
        onNotices_(Napi::Persistent(info[2].As<Napi::Function>())),
        asyncContext_(info.Env(), "millrace") {
    const Settings settings = settingsOf(info[0].As<Napi::Object>());
    const Hub::Memory memory{spanOf<uint8_t>(memory_.Get("inbox")), spanOf<uint32_t>(memory_.Get("notices")),
                             spanOf<uint32_t>(memory_.Get("commands")), spanOf<uint8_t>(memory_.Get("data"))};
    // Properties cannot be read once the thread is being terminated.
    if (memory.data.empty()) return;
    napi_get_uv_event_loop(info.Env(), &loop_);
    turns_ = std::make_unique<UvLoop>(loop_, [this] { turn(); });
    hub_ = std::make_unique<Hub>(*turns_, settings, memory);
    napi_add_async_cleanup_hook(info.Env(), onThreadEnd, this, &cleanupHook_);
    Ref();
  }

 private:
  static Napi::Value inboxSize(const Napi::CallbackInfo& info) {
    auto size = Napi::Object::New(info.Env());
    size.Set("bytes", Inbox::bytesNeeded(uintOf(info[0])));
    size.Set("words", Inbox::wordsNeeded());
    return size;
  }

  Napi::Value adopt(const Napi::CallbackInfo& info) {
    const int descriptor = info[0].As<Napi::Number>().Int32Value();
    const Bytes head = spanOf<uint8_t>(info[1]);
    const Handle handle = hub_->adopt(Format(uintOf(info[2])), [&](const Transport::Owner& owner) {
      return std::make_unique<SocketTransport>(loop_, descriptor, head, owner.connection, owner.listener);
    });
    return Napi::Number::New(Env(), handle);
  }

  Napi::Value adoptTls(const Napi::CallbackInfo& info) {
    const int descriptor = info[0].As<Napi::Number>().Int32Value();
    const TlsTransport::Head head{spanOf<uint8_t>(info[2]), spanOf<uint8_t>(info[3])};
    const Handle handle = hub_->adopt(Format(uintOf(info[4])), [&](const Transport::Owner& owner) {
      return std::make_unique<TlsTransport>(loop_, descriptor, takeTlsSession(info[1]), head, owner);
    });
    return Napi::Number::New(Env(), handle);
  }

  Napi::Value host(const Napi::CallbackInfo& info) {
    return Napi::Number::New(Env(), hub_->host(Format(uintOf(info[0]))));
  }

  void compress(const Napi::CallbackInfo& info) { hub_->find(uintOf(info[0]))->compress(uintOf(info[1])); }

  void feed(const Napi::CallbackInfo& info) {
    if (HostedTransport* hosted = hub_->findHosted(uintOf(info[0]))) hosted->feed(spanOf<uint8_t>(info[1]));
  }

  void keepUpWith(const Napi::CallbackInfo& info) {
    const Handle handle = uintOf(info[0]);
    while (hub_->isAhead(handle)) turn();
  }

  void hangUp(const Napi::CallbackInfo& info) {
    if (HostedTransport* hosted = hub_->findHosted(uintOf(info[0]))) hosted->hangUp();
  }

  Napi::Value collect(const Napi::CallbackInfo& info) {
    HostedTransport* hosted = hub_->findHosted(uintOf(info[0]));
    const std::shared_ptr<Block> block = hosted == nullptr ? nullptr : hosted->collect();
    const Bytes output = block ? block->bytes() : Bytes();
    if (output.empty()) return Env().Undefined();

    // The subscribers of a topic are collected one after another, and comparing costs less than a new buffer.
    const Napi::Object latest = latestOutput_.Value();
    if (!latest.IsEmpty() && std::ranges::equal(spanOf<uint8_t>(latest), output)) return latest;
    const auto copy = Napi::Buffer<uint8_t>::Copy(Env(), output.data(), output.size());
    latestOutput_.Reset(copy, 0);
    return copy;
  }

  /// An empty name at the end of the list says that the connection is owed an End.
  Napi::Value takeSkipped(const Napi::CallbackInfo& info) {
    auto names = Napi::Array::New(Env());
    Connection* connection = hub_->find(uintOf(info[0]));
    if (const auto skipped = connection == nullptr ? nullptr : connection->takeSkipped(info[1].ToBoolean())) {
      uint32_t index = 0;
      for (const std::string& name : skipped->names()) names.Set(index++, name);
      if (skipped->withholdsEnd()) names.Set(index, "");
    }
    return names;
  }

  Napi::Value unsentBytes(const Napi::CallbackInfo& info) {
    const Connection* connection = hub_->find(uintOf(info[0]));
    return Napi::Number::New(Env(), connection == nullptr ? 0 : static_cast<double>(connection->unsentBytes()));
  }

  Napi::Value stats(const Napi::CallbackInfo& /*info*/) {
    const Traffic& traffic = hub_->traffic();
    auto batches = Napi::Array::New(Env());
    for (uint32_t index = 0; index < Traffic::kBatchClasses; index++) batches.Set(index, traffic.batches[index]);
    auto stats = Napi::Object::New(Env());
    stats.Set("bytesIn", traffic.bytesIn);
    stats.Set("messagesIn", traffic.messagesIn);
    stats.Set("deliveries", hub_->fanOut().deliveries());
    stats.Set("bytesOut", traffic.bytesOut);
    stats.Set("batches", batches);
    stats.Set("bufferedBytes", hub_->bufferedBytes());
    stats.Set("slowReaders", hub_->countBehind());
    return stats;
  }

  void apply(const Napi::CallbackInfo& /*info*/) { hub_->apply(); }

  void applyOne(const Napi::CallbackInfo& info) { hub_->apply(uintOf(info[0]), spanOf<uint8_t>(info[1])); }

  Napi::Value forward(const Napi::CallbackInfo& info) {
    return Napi::Number::New(Env(), hub_->forward(uintOf(info[0]), uintOf(info[1]), uintOf(info[2]), uintOf(info[3])));
  }

  Napi::Value forwardBatch(const Napi::CallbackInfo& info) {
    return Napi::Number::New(Env(), static_cast<double>(hub_->forwardBatch(spanOf<uint8_t>(info[0]), uintOf(info[1]))));
  }

  void wake(const Napi::CallbackInfo& /*info*/) { turns_->wake(); }

  void destroy(const Napi::CallbackInfo& /*info*/) {
    napi_remove_async_cleanup_hook(cleanupHook_);
    hub_.reset();
    turns_.reset();
    memory_.Reset();
    onNotices_.Reset();
    latestOutput_.Reset();
    Unref();
  }

  void turn() {
    if (const uint32_t notices = hub_->beginTurn(); notices > 0) cross(notices);
    turns_->sleepFor(hub_->endTurn());
  }

  // In plain Node-API, because the wrapper aborts the process when JavaScript throws null or its thread is ending.
  void cross(uint32_t notices) {
    const Napi::HandleScope scope(Env());
    napi_value count = Napi::Number::New(Env(), notices);
    napi_value result = nullptr;
    if (napi_make_callback(Env(), asyncContext_, Value(), onNotices_.Value(), 1, &count, &result) == napi_ok) return;
    if (Env().IsExceptionPending() && napi_get_and_clear_last_exception(Env(), &result) == napi_ok) {
      napi_fatal_exception(Env(), result);
    }
  }

  // The thread's loop must see the hub's handles closed before this library is unloaded. libuv runs close callbacks
  // together, so one more handle tells when.
  static void onThreadEnd(napi_async_cleanup_hook_handle hook, void* binding) {
    auto& self = *static_cast<HubBinding*>(binding);
    self.hub_.reset();
    self.turns_.reset();
    auto* last = new uv_idle_t{};
    uv_idle_init(self.loop_, last);
    last->data = hook;
    uv_close(reinterpret_cast<uv_handle_t*>(last), [](uv_handle_t* closed) {
      napi_remove_async_cleanup_hook(static_cast<napi_async_cleanup_hook_handle>(closed->data));
      delete reinterpret_cast<uv_idle_t*>(closed);
    });
  }

  Napi::ObjectReference memory_;
  Napi::FunctionReference onNotices_;
  /// Weak.
  Napi::ObjectReference latestOutput_;
  Napi::AsyncContext asyncContext_;
  uv_loop_t* loop_ = nullptr;
  napi_async_cleanup_hook_handle cleanupHook_ = nullptr;
  std::unique_ptr<UvLoop> turns_;
  std::unique_ptr<Hub> hub_;
};

// Node has no file locks of its own. Gives 0, or the negated errno as libuv would.
Napi::Value lockFile(const Napi::CallbackInfo& info) {
  const int result = flock(info[0].As<Napi::Number>().Int32Value(), LOCK_EX | LOCK_NB);
  return Napi::Number::New(info.Env(), result == 0 ? 0 : -errno);
}

void endWithParent(const Napi::CallbackInfo& /*info*/) {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
}

Napi::Value unsentBytesOfSocket(const Napi::CallbackInfo& info) {
  return Napi::Number::New(info.Env(), static_cast<double>(unsentBytesOf(info[0].As<Napi::Number>().Int32Value())));
}

Napi::Value openSet(const Napi::CallbackInfo& info) { return Napi::Number::New(info.Env(), openPollSet()); }

Napi::Value addToSet(const Napi::CallbackInfo& info) {
  const int set = info[0].As<Napi::Number>().Int32Value();
  return Napi::Boolean::New(info.Env(), addToPollSet(set, info[1].As<Napi::Number>().Int32Value()));
}

Napi::Value takeReadyOfSet(const Napi::CallbackInfo& info) {
  auto sockets = Napi::Array::New(info.Env());
  uint32_t index = 0;
  for (const int socket : takeReady(info[0].As<Napi::Number>().Int32Value(), uintOf(info[1]))) {
    sockets.Set(index++, socket);
  }
  return sockets;
}

Napi::Value socketsHaveInput(const Napi::CallbackInfo& info) {
  const auto answers = haveInput(spanOf<int32_t>(info[0]));
  return Napi::Buffer<uint8_t>::Copy(info.Env(), answers.data(), answers.size());
}

Napi::Object initialise(Napi::Env env, Napi::Object exports) {
  exports.Set("Hub", HubBinding::define(env));
  exports.Set("lockFile", Napi::Function::New<lockFile>(env));
  exports.Set("endWithParent", Napi::Function::New<endWithParent>(env));
  exports.Set("unsentBytesOf", Napi::Function::New<unsentBytesOfSocket>(env));
  exports.Set("openPollSet", Napi::Function::New<openSet>(env));
  exports.Set("addToPollSet", Napi::Function::New<addToSet>(env));
  exports.Set("takeReady", Napi::Function::New<takeReadyOfSet>(env));
  exports.Set("haveInput", Napi::Function::New<socketsHaveInput>(env));
  exportTls(env, exports);
  return exports;
}

}  // namespace
}  // namespace millrace

using millrace::initialise;
NODE_API_MODULE(millrace, initialise)
