// TLS as JavaScript sees it, for handshakes and HTTP. Its one caller, core/tls-stream.ts, has validated every argument.

#include "tls-binding.h"

#include <array>
#include <utility>

#include "typed-array.h"

namespace millrace {
namespace {

Napi::Value bufferOf(Napi::Env env, Bytes bytes) {
  return bytes.empty() ? env.Undefined() : Napi::Buffer<uint8_t>::Copy(env, bytes.data(), bytes.size());
}

Napi::Value hasOpenSsl(const Napi::CallbackInfo& info) { return Napi::Boolean::New(info.Env(), openssl::load()); }

Napi::Value makeContext(const Napi::CallbackInfo& info) {
  const auto object = info[0].As<Napi::Object>();
  const auto text = [&](const char* key) { return object.Get(key).As<Napi::String>().Utf8Value(); };
  const auto number = [&](const char* key) { return object.Get(key).As<Napi::Number>().Int32Value(); };
  TlsContext context = makeTlsContext({
      .cert = text("cert"),
      .key = text("key"),
      .passphrase = text("passphrase"),
      .issuersFile = text("issuersFile"),
      .ciphers = text("ciphers"),
      .cipherSuites = text("cipherSuites"),
      .groups = text("groups"),
      .ticketKeys = spanOf<uint8_t>(object.Get("ticketKeys")),
      .minVersion = number("minVersion"),
      .maxVersion = number("maxVersion"),
  });
  if (!context) return Napi::String::New(info.Env(), takeTlsError());
  return Napi::External<TlsContext>::New(info.Env(), new TlsContext(std::move(context)),
                                         [](Napi::Env /*env*/, const TlsContext* unused) { delete unused; });
}

class SessionBinding : public Napi::ObjectWrap<SessionBinding> {
 public:
  static Napi::Function define(Napi::Env env) {
    return DefineClass(env, "TlsSession",
                       {
                           InstanceMethod<&SessionBinding::decrypt>("decrypt"),
                           InstanceMethod<&SessionBinding::encrypt>("encrypt"),
                           InstanceMethod<&SessionBinding::shutDown>("shutDown"),
                           InstanceMethod<&SessionBinding::error>("error"),
                           InstanceMethod<&SessionBinding::destroy>("destroy"),
                       });
  }

  /// new TlsSession(context)
  explicit SessionBinding(const Napi::CallbackInfo& info)
      : ObjectWrap(info), session_(std::make_unique<TlsSession>(*info[0].As<Napi::External<TlsContext>>().Data())) {}

  std::unique_ptr<TlsSession> take() { return std::move(session_); }

 private:
  Napi::Value decrypt(const Napi::CallbackInfo& info) {
    Bytes input = spanOf<uint8_t>(info[0]);
    std::array<uint8_t, 4 * TlsSession::kRecordBytes> plaintext;
    Buffer wire;
    const TlsSession::Decrypted decrypted = session_->decrypt(input, plaintext, wire);
    auto result = Napi::Array::New(Env(), 5);
    result.Set(0U, static_cast<uint32_t>(session_->state()));
    result.Set(1U, bufferOf(Env(), {plaintext.data(), decrypted.bytes}));
    result.Set(2U, bufferOf(Env(), wire));
    result.Set(3U, input.size());
    result.Set(4U, decrypted.hasMore);
    return result;
  }

  Napi::Value encrypt(const Napi::CallbackInfo& info) {
    Buffer wire;
    session_->encrypt({}, spanOf<uint8_t>(info[0]), wire);
    return bufferOf(Env(), wire);
  }

  Napi::Value shutDown(const Napi::CallbackInfo& /*info*/) {
    Buffer wire;
    session_->shutDown(wire);
    return bufferOf(Env(), wire);
  }

  Napi::Value error(const Napi::CallbackInfo& /*info*/) {
    return session_->error() == nullptr ? Env().Undefined() : Napi::String::New(Env(), session_->error());
  }

  void destroy(const Napi::CallbackInfo& /*info*/) { session_.reset(); }

  std::unique_ptr<TlsSession> session_;
};

}  // namespace

void exportTls(Napi::Env env, Napi::Object exports) {
  exports.Set("hasOpenSsl", Napi::Function::New<hasOpenSsl>(env));
  exports.Set("makeTlsContext", Napi::Function::New<makeContext>(env));
  exports.Set("TlsSession", SessionBinding::define(env));
}

std::unique_ptr<TlsSession> takeTlsSession(Napi::Value object) {
  return SessionBinding::Unwrap(object.As<Napi::Object>())->take();
}

}  // namespace millrace
