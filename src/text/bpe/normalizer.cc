#include "text/bpe/normalizer.h"

#include <algorithm>
#include <concepts>
#include <utility>

namespace tandem::bpe {
namespace {

// Builds one step's output from parts of its input.
class Rewriter {
 public:
  explicit Rewriter(const NormalizedText& input) : input_(input) {}

  std::string_view input() const { return input_.text; }
  NormalizedText take() { return std::move(output_); }

  void keep(std::size_t begin, std::size_t end) {
    output_.text.append(input_.text, begin, end - begin);
    if (input_.sources.empty()) return;
    output_.sources.insert(output_.sources.end(), input_.sources.begin() + begin,
                           input_.sources.begin() + end);
  }

  void replace(std::size_t begin, std::size_t end, std::string_view text) {
    output_.text += text;
    if (input_.sources.empty()) return;
    const std::uint32_t first =
        begin < input_.sources.size() ? input_.sources[begin].begin : input_.sources.back().end;
    const ByteRange source{first, begin < end ? input_.sources[end - 1].end : first};
    output_.sources.insert(output_.sources.end(), text.size(), source);
  }

 private:
  const NormalizedText& input_;
  NormalizedText output_;
};

void rewrite(const Prepend& step, Rewriter& rewriter) {
  if (rewriter.input().empty()) return;
  rewriter.replace(0, 0, step.prefix);
  rewriter.keep(0, rewriter.input().size());
}

void rewrite(const Replace& step, Rewriter& rewriter) {
  step.pattern.scan(rewriter.input(), [&](std::size_t begin, std::size_t end, bool is_match) {
    if (is_match) {
      rewriter.replace(begin, end, step.content);
    } else {
      rewriter.keep(begin, end);
    }
  });
}

// ASCII is its own normal form and never joins what precedes it, so only each run of other
// characters, with the one before it, needs any work.
void rewrite(const NormalForm& form, Rewriter& rewriter) {
  const std::string_view text = rewriter.input();
  const auto is_ascii = [](char byte) { return (byte & 0x80) == 0; };
  for (std::size_t done = 0; done < text.size();) {
    const auto run = std::find_if_not(text.begin() + done, text.end(), is_ascii);
    const std::size_t end = std::find_if(run, text.end(), is_ascii) - text.begin();
    const std::size_t begin = std::max<std::size_t>(run - text.begin(), done + 1) - 1;

    const std::string_view before = text.substr(begin, end - begin);
    const std::string after = to_normal_form(before, form);
    const std::size_t same = std::ranges::mismatch(before, after).in1 - before.begin();
    rewriter.keep(done, begin + same);
    rewriter.replace(begin + same, end, std::string_view(after).substr(same));
    done = end;
  }
}

// Only encoders have such steps, and nothing locates their tokens.
void rewrite(const std::invocable<std::string_view> auto& step, Rewriter& rewriter) {
  rewriter.replace(0, rewriter.input().size(), step(rewriter.input()));
}

}  // namespace

NormalizedText normalize(const Normalizer& normalizer, std::string_view text, bool track_sources) {
  NormalizedText result{.text = std::string(text)};
  if (track_sources) {
    result.sources.reserve(text.size());
    for (std::uint32_t i = 0; i < text.size(); ++i) result.sources.push_back({i, i + 1});
  }
  for (const NormalizerStep& any_step : normalizer) {
    Rewriter rewriter(result);
    std::visit([&](const auto& step) { rewrite(step, rewriter); }, any_step);
    result = rewriter.take();
  }
  return result;
}

}  // namespace tandem::bpe
