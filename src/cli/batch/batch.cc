#include <fmt/ranges.h>

#include <map>
#include <tuple>

#include "api/serve.h"
#include "base/log.h"
#include "base/outbox.h"
#include "cli/batch/progress.h"
#include "cli/batch/results.h"
#include "cli/commands.h"
#include "cli/served_models.h"
#include "http/local_client.h"

namespace tandem {
namespace {

// Twice a full batch, so that it stays full.
constexpr std::size_t kUsualOpenRequests = 512;
constexpr std::size_t kMostOpenBytes = 256 << 20;
constexpr std::size_t kMostBatchModels = 32;

using Lines = std::vector<const BatchLine*>;

BatchModel describe_batch_model(const ModelFlags& model, const SamplingOverrides& sampling) {
  const EngineOptions& engine = model.engine;
  if (model.model.empty() && !engine.adapters.empty()) fail("--lora needs --model");
  BatchModel described{model.model};
  for (const AdapterSource& adapter : engine.adapters) described.adapters.push_back(adapter.name);
  described.settings = fmt::format(
      "{} {} {} {} {} {} {} {} {}", model.revision, precision_name(engine.precision),
      engine.cache_type ? cache_type_name(*engine.cache_type) : "", engine.rope.type.value_or(""),
      engine.rope.factor.value_or(0), engine.rope.original_length.value_or(0), sampling.describe(),
      fmt::join(model.adapters, " "), model.chat_template ? read_file(*model.chat_template) : "");
  return described;
}

// Those with the most lines first.
std::vector<std::string> list_named_models(const Lines& lines) {
  std::map<std::string, std::int64_t> counts;
  for (const BatchLine* line : lines) ++counts[line->model];
  std::vector<std::string> names;
  names.reserve(counts.size());
  for (const auto& [name, count] : counts) names.push_back(name);
  std::ranges::sort(names, {}, [&](const std::string& name) {
    return std::pair(-counts[name], std::string_view(name));
  });
  names.resize(std::min(names.size(), kMostBatchModels));
  return names;
}

std::unique_ptr<ModelRegistry> open_named_models(ModelFlags first, ServeFlags flags,
                                                 const std::vector<std::string>& names) {
  if (!first.model.empty()) return open_models(first, flags);
  if (names.size() > 1 &&
      (first.has_ranks() || first.drafter || first.chat_template || first.revision != "main" ||
       first.engine.rope.type || first.engine.rope.factor))
    fail("the lines name several models, but some flags are about one. Give --model");
  first.model = names.front();
  flags.further_models.assign(names.begin() + 1, names.end());
  try {
    return open_models(first, flags);
  } catch (const ModelUnavailable& error) {
    throw ModelUnavailable(fmt::format("{}. To use another model, give --model", error.what()));
  }
}

void answer_lines(const Lines& lines, BatchRequests& requests, const Router& router,
                  std::size_t most_open, BatchResults& results, BatchProgress& progress) {
  struct Answer {
    const BatchLine* line;
    std::size_t request_bytes;
    HttpResponse response;
  };
  Outbox<Answer> answers;
  LocalClient client(router, HttpOptions().workers);
  std::size_t open = 0;
  std::size_t open_bytes = 0;
  double synced = steady_seconds();
  for (auto next = lines.begin(); next != lines.end() || open > 0;) {
    for (; next != lines.end() && open < most_open && open_bytes < kMostOpenBytes; ++next, ++open) {
      HttpRequest request = requests.request_of(**next);
      const std::size_t bytes = request.body.size();
      open_bytes += bytes;
      client.send(std::move(request),
                  [&answers, line = *next, bytes](const HttpResponse& response) {
                    answers.send({line, bytes, response});
                  });
    }
    for (const auto& [line, bytes, response] : answers.take(1)) {
      results.add(*line, response);
      if (const auto change = results.describe_change(*line, response)) progress.warn(*change);
      response.status == 200
          ? progress.count_success()
          : progress.count_failure(*line,
                                   response.reason.empty() ? response.body : response.reason);
      --open;
      open_bytes -= bytes;
    }
    if (steady_seconds() < synced + 1) continue;
    results.sync();
    synced = steady_seconds();
  }
}

}  // namespace

void run_batch(const ModelFlags& model, const BatchFlags& flags) {
  BatchRequests requests(flags.in, describe_batch_model(model, flags.sampling));
  BatchResults results(flags.out, requests.lines());
  Lines pending;
  for (const BatchLine& line : requests.lines()) {
    if (!results.has(line)) pending.push_back(&line);
  }
  const auto total = std::ssize(requests.lines());
  const bool resumes = std::ssize(pending) < total;
  BatchProgress progress(total, total - std::ssize(pending));
  // Takes out each line that `cause_for` has a cause for.
  const auto fail_lines = [&](const std::function<std::string(const BatchLine&)>& cause_for) {
    std::erase_if(pending, [&](const BatchLine* line) {
      const std::string cause = cause_for(*line);
      if (cause.empty()) return false;
      results.add_fault(*line, cause);
      progress.count_failure(*line, cause);
      return true;
    });
  };
  fail_lines(&BatchLine::fault);
  const std::vector<std::string> names = list_named_models(pending);
  fail_lines([&](const BatchLine& line) {
    if (!model.model.empty() || std::ranges::count(names, line.model) > 0) return std::string();
    return fmt::format("a batch runs at most {} models, and others have more lines",
                       kMostBatchModels);
  });

  // The lines that are open bound the load, so none is refused for it.
  const ApiLimits limits{.max_concurrent_requests = 1 << 30, .sampling = flags.sampling};
  std::unique_ptr<ModelRegistry> models;
  try {
    if (!pending.empty()) models = open_named_models(model, {.limits = limits}, names);
  } catch (const Error& error) {
    // What is left of a batch may be just the lines with a wrong name, and those keep a result.
    if (!resumes || !model.model.empty()) throw;
    fail_lines([&](const BatchLine& /*line*/) { return error.what(); });
  }
  if (!pending.empty()) {
    // Models that do not fit together then take turns only once.
    std::ranges::sort(pending, {},
                      [](const BatchLine* line) { return std::tie(line->model, line->number); });
    const std::size_t most_open =
        std::max<std::size_t>(kUsualOpenRequests, 2 * model.engine.max_batch_size.value_or(0));
    progress.restart_clock();
    answer_lines(pending, requests,
                 make_api_router(*models, limits, {}, std::make_shared<Traffic>(limits)), most_open,
                 results, progress);
  }
  results.sync();
  progress.finish();
}

}  // namespace tandem
