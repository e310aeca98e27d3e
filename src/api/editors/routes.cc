#include "api/editors/routes.h"

#include "api/editors/errors.h"
#include "api/editors/infill.h"
#include "api/editors/tokenize.h"
#include "api/tgi/errors.h"

namespace tandem::editors {

void add_routes(Router& router, const PromptGate& gate) {
  // llama.cpp with one model takes any name for it.
  gate.add(router, PromptRoute{.path = "/infill",
                               .start = start_infill,
                               .error_response = error_response,
                               .takes_any_model = true});
  gate.add(router, {"/tokenize", tokenize, tgi::error_response, false});
  gate.add(router, {"/detokenize", detokenize, tgi::error_response, false});
}

}  // namespace tandem::editors
