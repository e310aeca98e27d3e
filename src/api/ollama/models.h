#pragma once

// What Ollama's clients learn about the models. Nothing here loads one.

#include <string_view>

#include "http/message.h"
#include "service/model_registry.h"

namespace tandem::ollama {

HttpResponse list_models(const ModelRegistry& models);
HttpResponse list_loaded_models(const ModelRegistry& models);
// Throws a RequestError if there is no such model.
HttpResponse show_model(std::string_view name, const ModelRegistry& models);

}  // namespace tandem::ollama
