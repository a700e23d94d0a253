#pragma once

#include <napi.h>

#include <memory>

#include "tls-session.h"

namespace millrace {

/// Adds `hasOpenSsl`, `makeTlsContext` and `TlsSession` to the addon's exports.
void exportTls(Napi::Env env, Napi::Object exports);

/// Takes the session out of a JavaScript `TlsSession`, which is then as if destroyed.
std::unique_ptr<TlsSession> takeTlsSession(Napi::Value object);

}  // namespace millrace
