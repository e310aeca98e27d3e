#include "cli/calibration_samples.h"

#include <latch>

#include "assembly/runtime.h"
#include "base/byte_order_mark.h"
#include "base/file.h"
#include "base/log.h"
#include "service/prompt.h"

namespace tandem {
namespace {

constexpr int kSampleTokens = 256;
constexpr int kSamplesAtOnce = 24;

constexpr const char* kQuestions[] = {
    "Explain something surprising from physics or biology.",
    "Write a program of your choice, and say how it works.",
    "Tell a short story with some dialogue.",
    "Pose a word problem in mathematics, and solve it step by step.",
    "Give an example of a JSON API, with its requests and errors.",
    "Write a few lines in each of Spanish, German and Chinese.",
    "Describe a turning point in history.",
    "Help me with an everyday decision, and list the options."};
constexpr const char* kOpenings[] = {"The", "import", "In", "#",     "\"", "When",
                                     "/*",  "1.",     "A",  "class", "We"};

// One in three is a chat, if the model has a template.
std::vector<TokenId> sample_prompt(const ServedModel& model, std::size_t index) {
  if (index % 3 == 0) {
    try {
      const Message question{Role::kUser, kQuestions[index / 3 % std::size(kQuestions)]};
      return render_prompt(model, {.messages = {question}}).tokens;
    } catch (const std::runtime_error& error) {
      if (index == 0) log_info("calibrating without chats: {}", printable(error.what()));
    }
  }
  return model.tokenizer().encode(kOpenings[index % std::size(kOpenings)], true);
}

void add_samples(const ServedModel& model, int count, Samples& samples) {
  const std::size_t first = samples.size();
  const int length = std::min(kSampleTokens, model.engine().limits().max_total_tokens);
  std::vector<Request> requests(count, model.default_request());
  for (Request& request : requests) {
    request.seed = samples.size();
    request.sampling = {.min_p = 0.01F};
    request.prompt = sample_prompt(model, samples.size());
    request.prompt.resize(std::min<std::size_t>(request.prompt.size(), length - 1));
    request.max_tokens = length - static_cast<int>(request.prompt.size());
    request.min_tokens = request.max_tokens / 2;
    check_request(request, model.engine().limits());
    samples.push_back(request.prompt);
  }
  const auto running = std::make_shared<std::latch>(count);
  std::string error;
  std::vector<std::unique_ptr<Generation>> generations;
  generations.reserve(count);
  for (std::size_t index = first; Request & request : requests) {
    generations.push_back(model.engine().generate(
        std::move(request), [running, &error, &sample = samples[index++]](const Event& event) {
          for (const ScoredToken& token : event.tokens) sample.push_back(token.token);
          if (event.finish == FinishReason::kError) error = event.error;
          if (event.finish) running->count_down();
        }));
  }
  running->wait();
  if (!error.empty()) throw Error(error);
}

}  // namespace

Samples generate_samples(const Blueprint& model, int tokens) {
  const LazyTokenizer tokenizer(model.checkpoint);
  Runtime runtime(model, tokenizer);
  const ServedModel served(model.checkpoint, tokenizer, runtime.engine(), {.id = "calibration"});
  Samples samples;
  for (int written = 0; written <= tokens - kSampleTokens;) {
    add_samples(served, std::min(kSamplesAtOnce, divide_up(tokens - written, kSampleTokens)),
                samples);
    written = 0;
    for (const auto& sample : samples) written += static_cast<int>(sample.size());
    log_info("the model has written {} of {} tokens", written, tokens);
  }
  return samples;
}

Samples read_samples(const Blueprint& model, const std::filesystem::path& text, int tokens) {
  const Tokenizer tokenizer(model.checkpoint);
  const auto as_text = [](const AddedToken& token, std::size_t, std::size_t) {
    return !token.special;
  };
  std::vector<TokenId> all;
  try {
    std::string content = without_byte_order_mark(read_file(text));
    std::erase(content, '\r');
    all = tokenizer.encode_filtered(content, as_text);
  } catch (const Error& error) {
    fail("cannot calibrate on {}: {}", text.string(), error.what());
  }
  const int length = std::min(kSampleTokens, model.spec.max_positions) - 1;
  const std::size_t count = std::min<std::size_t>(all.size() / length, divide_up(tokens, length));
  if (count < 2)
    fail("{} has {} tokens, and calibration needs at least {}", text.string(), all.size(),
         2 * length);
  if (std::ssize(all) < tokens)
    log_warning("{} has only {} of the {} tokens", text.string(), all.size(), tokens);
  Samples samples(count, tokenizer.encode("", true));
  for (std::size_t i = 0; i < count; ++i) {
    const auto piece = std::span(all).subspan(all.size() / count * i, length);
    samples[i].insert(samples[i].end(), piece.begin(), piece.end());
  }
  return samples;
}

}  // namespace tandem
