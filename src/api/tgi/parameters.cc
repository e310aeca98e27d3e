#include "api/tgi/parameters.h"

#include <algorithm>
#include <utility>

#include "api/grammar_fields.h"
#include "api/shared_fields.h"
#include "service/entropy.h"
#include "service/prompt.h"
#include "text/utf8.h"

namespace tandem::tgi {
namespace {

SamplingOptions read_sampling(const JsonField& parameters, int vocab_size) {
  SamplingOptions sampling{
      .repetition_penalty = parameters["repetition_penalty"].positive_number_or(1),
      .share_penalty = parameters["frequency_penalty"].number_or(0, -2, 2),
      .temperature = std::max(parameters["temperature"].positive_number_or(1), kColdestTemperature),
      .top_k = std::min(parameters["top_k"].saturated_integer_or(0, 1), vocab_size),
      .top_p = parameters["top_p"].positive_number_or(1, 1),
      .typical_p = parameters["typical_p"].positive_number_or(1, 1)};
  const bool shaped = sampling.temperature != 1 || sampling.top_k > 0 || sampling.top_p < 1 ||
                      sampling.typical_p < 1;
  // TGI samples when there is no `parameters` at all, and is greedy when it is empty.
  if (!parameters["do_sample"].boolean_or(!parameters) && !shaped) sampling.temperature = 0;
  return sampling;
}

int read_best_of(const JsonField& parameters, const Request& request, const ApiLimits& limits,
                 bool streamed) {
  const JsonField field = parameters["best_of"];
  const int best_of = field.integer_or(1, 1, limits.max_best_of);
  if (best_of == 1) return 1;
  if (streamed) field.refuse("must be 1 in a stream");
  if (request.sampling.temperature == 0) field.refuse("above 1 needs sampling: set 'do_sample'");
  if (parameters["seed"]) parameters["seed"].refuse("must be left out when 'best_of' is above 1");
  return best_of;
}

Request read_request(const JsonField& parameters, const ServedModel& model) {
  const EngineLimits& limits = model.engine().limits();
  Request request = model.default_request();
  request.adapter = read_adapter_id(parameters["adapter_id"], model).value_or(0);
  request.sampling = read_sampling(parameters, limits.vocab_size);
  request.logprobs_after_sampling = true;
  request.max_tokens = parameters["max_new_tokens"].saturated_integer_or(request.max_tokens, 1);
  if (const JsonField seed = parameters["seed"]) request.seed = seed.bits();
  return request;
}

std::vector<TokenId> read_inputs(const JsonField& body, const ServedModel& model) {
  const JsonField inputs = body["inputs"];
  if (inputs.string().empty()) inputs.refuse("must not be empty");
  std::vector<TokenId> prompt = encode_raw_prompt(model, inputs.string(), true, inputs.path());
  const auto dropped =
      static_cast<std::ptrdiff_t>(truncated_count(body["parameters"], prompt.size(), model));
  prompt.erase(prompt.begin(), prompt.begin() + dropped);
  return prompt;
}

// Each of `best_of` has a seed of its own, which gives that sequence again when it is asked for
// alone. Its max_tokens is what can be reached, since finish_reason and the metrics go by that.
void make_independent(std::span<Request> requests, const EngineLimits& limits) {
  for (Request& request : requests) {
    if (std::exchange(request.choice, 0) > 0) request.seed = system_entropy();
    const int room = limits.context(request.adapter) - static_cast<int>(request.prompt.size());
    request.max_tokens = std::min(request.max_tokens, room);
  }
}

}  // namespace

Parameters read_parameters(const JsonField& body, const ServedModel& model, RouteOptions route) {
  const JsonField parameters = body["parameters"];
  const ApiLimits& limits = model.limits();
  refuse_if_active(parameters, {"watermark"});
  const int top_count = parameters["top_n_tokens"].integer_or(0, 0, limits.max_top_n_tokens);
  const JsonField input_details = parameters["decoder_input_details"];
  if (route.streamed && input_details.boolean_or(false)) {
    input_details.refuse("cannot be streamed");
  }

  const std::string& inputs = body["inputs"].string();
  GenerationOptions options{.request = read_request(parameters, model),
                            .text = {.detokenizer = {.starts_text = false},
                                     .spell_tokens = true,
                                     .endings = read_stop_strings(parameters["stop"], limits)},
                            .streamed = route.streamed};
  ResponseOptions response{
      .route = route,
      .text_prefix = parameters["return_full_text"].boolean_or(route.compatible) ? inputs : "",
      .input_characters = count_characters(inputs),
      .details = parameters["details"].boolean_or(false) || input_details.boolean_or(false),
      .prefill = input_details.boolean_or(false),
      .top_tokens = top_count > 0};

  std::vector<TokenId> prompt = read_inputs(body, model);
  options.grammar.answer = read_format(parameters["grammar"]);
  options.choices = read_best_of(parameters, options.request, limits, route.streamed);
  if (route.streamed || response.details || options.choices > 1)
    options.request.logprobs = top_count;
  if (response.prefill) options.request.prompt_logprobs = 0;

  GenerationPlan plan(model, std::move(options));
  plan.add_prompt(std::move(prompt), "inputs");
  make_independent(plan.requests(), model.engine().limits());
  return {std::move(plan), std::move(response)};
}

std::size_t truncated_count(const JsonField& parameters, std::size_t length,
                            const ServedModel& model) {
  const JsonField truncate = parameters["truncate"];
  if (!truncate) return 0;
  const int adapter = read_adapter_id(parameters["adapter_id"], model).value_or(0);
  return length -
         std::min<std::size_t>(length, truncate.integer(1, model.max_input_tokens(adapter)));
}

}  // namespace tandem::tgi
