// Prints the most frequent word of a file. It is slow and it leaks, for docs/tutorial.md.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The compiler would otherwise inline this whole small program into main.
#define KEEP __attribute__((noinline))
#define BUCKETS 4096

struct entry {
    struct entry *next;
    char *word;
    long count;
};

static struct entry *table[BUCKETS], *best;

KEEP void lower_case(char *line) {
    for (size_t i = 0; i < strlen(line); i++)
        line[i] = tolower((unsigned char)line[i]);
}

// Takes ownership of the word.
KEEP struct entry *find_or_add(char *word) {
    unsigned hash = 0;
    for (char *at = word; *at; at++)
        hash = hash * 31 + *at;
    struct entry **link = &table[hash % BUCKETS];
    for (; *link; link = &(*link)->next)
        if (strcmp((*link)->word, word) == 0)
            return *link;
    *link = calloc(1, sizeof **link);
    (*link)->word = word;
    return *link;
}

KEEP void count_words(char *line) {
    for (char *word = strtok(line, " \n"); word; word = strtok(NULL, " \n")) {
        struct entry *entry = find_or_add(strdup(word));
        entry->count++;
        if (!best || entry->count > best->count)
            best = entry;
    }
}

int main(int count, char **arguments) {
    FILE *file = count == 2 ? fopen(arguments[1], "r") : NULL;
    if (!file) {
        fprintf(stderr, "usage: words FILE, where FILE can be read\n");
        return 2;
    }
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        lower_case(line);
        count_words(line);
    }
    free(line);
    fclose(file);
    if (best)
        printf("%s: %ld\n", best->word, best->count);
}
