// A spelling checker that works on made-up words: the program in the README's pictures.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <random>
#include <regex>
#include <string>
#include <unordered_map>
#include <vector>

#define KEEP __attribute__((noinline))

using Words = std::vector<std::string>;
using Counts = std::unordered_map<std::string, int>;

KEEP std::string make_text(unsigned seed, size_t length) {
    std::minstd_rand random(seed);
    std::string text;
    while (text.size() < length)
        text += random() % 6 == 0 ? ' ' : "etaoinshr"[random() % 9];
    return text;
}

KEEP Words split_words(const std::string &text) {
    static const std::regex word("[a-z]+");
    return Words(std::sregex_token_iterator(text.begin(), text.end(), word), {});
}

KEEP Counts count_words(const Words &words) {
    Counts counts;
    for (const auto &word : words)
        counts[word]++;
    return counts;
}

KEEP Words sorted_words(const Counts &counts) {
    Words words;
    for (const auto &[word, count] : counts)
        words.push_back(word);
    std::sort(words.begin(), words.end());
    return words;
}

KEEP int edit_distance(const char *from, const char *to, int length, int *row) {
    for (; *from; from++) {
        int diagonal = row[0]++;
        for (int j = 0; j < length; j++) {
            int cost = diagonal + (*from != to[j]);
            diagonal = row[j + 1];
            int gap = 1 + (row[j] < diagonal ? row[j] : diagonal);
            row[j + 1] = cost < gap ? cost : gap;
        }
    }
    return row[length];
}

KEEP std::string suggest(const std::string &typo, const Words &dictionary) {
    std::map<int, std::string> nearest;
    std::vector<int> row(typo.size() + 1);
    for (const auto &word : dictionary) {
        std::iota(row.begin(), row.end(), 0);
        nearest[edit_distance(word.c_str(), typo.c_str(), typo.size(), row.data())] = word;
    }
    return nearest.begin()->second;
}

int main(int argc, char **argv) {
    size_t letters = 0;
    for (int round = 1; round <= (argc > 1 ? atoi(argv[1]) : 10); round++) {
        Words dictionary = sorted_words(count_words(split_words(make_text(round, 1000000))));
        for (const char *typo : {"thiersten", "rationshare", "interstation", "northeastern"})
            letters += suggest(typo, dictionary).size();
    }
    return letters == 0;
}
