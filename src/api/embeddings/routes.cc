#include "api/embeddings/routes.h"

#include "api/embeddings/embed.h"
#include "api/embeddings/rerank.h"
#include "api/ollama/errors.h"
#include "api/openai/errors.h"
#include "api/tgi/errors.h"

namespace tandem::embeddings {

void add_routes(Router& router, const PromptGate& gate) {
  gate.add(router, EncoderRoute{"/v1/embeddings", embed_for_openai, openai::error_response});
  gate.add(router, EncoderRoute{"/embed", embed_for_tei, tgi::error_response});
  gate.add(router, EncoderRoute{"/api/embed", embed_for_ollama, ollama::error_response});
  gate.add(router, EncoderRoute{"/api/embeddings", embed_one_for_ollama, ollama::error_response});
  gate.add(router, EncoderRoute{"/v1/rerank", rerank, openai::error_response, ModelTask::kRerank});
  gate.add(router, EncoderRoute{"/rerank", rerank, tgi::error_response, ModelTask::kRerank});
}

}  // namespace tandem::embeddings
