/* The points lie in a k-d tree, from which each is removed as it joins a cluster. No point is found
 * twice, so many equal values cost no more than different ones. */
#include "daemon/history/density.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_PENDING = 64 }; /* one more than the tree is deep would do */

/* A subtree: its root is the middle of order[first, end), and splits it along an axis. */
struct subtree {
    uint32_t first, end, axis;
};

struct tree {
    const struct density_input *input;
    uint32_t *order;
    uint32_t *unclaimed; /* by root: points of its subtree that are in no cluster */
    int32_t *labels;
};

/* Visits the neighbours of a point that are in no cluster, as places in the order. */
struct search {
    const double *centre;
    struct subtree pending[MAX_PENDING];
    uint32_t pending_count;
};

static const double *point_at(const struct tree *tree, uint32_t point)
{
    return tree->input->coordinates + (size_t)point * tree->input->dimensions;
}

static uint32_t root_of(struct subtree subtree)
{
    return subtree.first + (subtree.end - subtree.first) / 2;
}

static struct subtree child_of(const struct tree *tree, struct subtree parent, bool upper)
{
    return (struct subtree){upper ? root_of(parent) + 1 : parent.first,
                            upper ? parent.end : root_of(parent),
                            (parent.axis + 1) % tree->input->dimensions};
}

static void push(struct search *search, struct subtree subtree)
{
    if (subtree.first < subtree.end)
        search->pending[search->pending_count++] = subtree;
}

static void begin_search(const struct tree *tree, const double *centre, struct search *search)
{
    search->centre = centre;
    search->pending_count = 0;
    push(search, (struct subtree){.end = tree->input->count});
}

struct sorting {
    const struct tree *tree;
    uint32_t axis;
};

static int along_axis(const void *a, const void *b, void *context)
{
    const struct sorting *const sorting = context;
    const double first = point_at(sorting->tree, *(const uint32_t *)a)[sorting->axis];
    const double second = point_at(sorting->tree, *(const uint32_t *)b)[sorting->axis];

    return (first > second) - (first < second);
}

static void build(struct tree *tree)
{
    struct search walk;

    for (uint32_t i = 0; i < tree->input->count; i++) {
        tree->order[i] = i;
        tree->labels[i] = DENSITY_NOISE;
    }
    begin_search(tree, NULL, &walk);
    while (walk.pending_count) {
        const struct subtree subtree = walk.pending[--walk.pending_count];
        const uint32_t size = subtree.end - subtree.first;

        qsort_r(tree->order + subtree.first, size, sizeof *tree->order, along_axis,
                &(struct sorting){tree, subtree.axis});
        tree->unclaimed[root_of(subtree)] = size;
        push(&walk, child_of(tree, subtree, false));
        push(&walk, child_of(tree, subtree, true));
    }
}

static bool are_neighbours(const struct density_input *input, const double *a, const double *b)
{
    for (uint32_t axis = 0; axis < input->dimensions; axis++)
        if (fabs(a[axis] - b[axis]) > input->radius)
            return false;
    return true;
}

static bool next_neighbour(const struct tree *tree, struct search *search, uint32_t *place)
{
    while (search->pending_count) {
        const struct subtree subtree = search->pending[--search->pending_count];
        const uint32_t root = root_of(subtree);

        if (!tree->unclaimed[root])
            continue;
        const double *const point = point_at(tree, tree->order[root]);
        const double above = search->centre[subtree.axis] - point[subtree.axis];
        if (fabs(above) <= tree->input->radius)
            push(search, child_of(tree, subtree, above <= 0));
        push(search, child_of(tree, subtree, above > 0));
        if (tree->labels[tree->order[root]] == DENSITY_NOISE &&
            are_neighbours(tree->input, point, search->centre)) {
            *place = root;
            return true;
        }
    }
    return false;
}

static void claim(struct tree *tree, uint32_t place, int32_t cluster)
{
    struct subtree subtree = {.end = tree->input->count};

    tree->labels[tree->order[place]] = cluster;
    for (; root_of(subtree) != place; subtree = child_of(tree, subtree, place > root_of(subtree)))
        tree->unclaimed[root_of(subtree)]--;
    tree->unclaimed[place]--;
}

static bool is_dense(const struct tree *tree, uint32_t point)
{
    struct search search;
    uint32_t place = 0, found = 0;

    begin_search(tree, point_at(tree, point), &search);
    while (found < tree->input->min_points && next_neighbour(tree, &search, &place))
        found++;
    return found == tree->input->min_points;
}

/* frontier has room for every point, and the seed once more. */
static void grow(struct tree *tree, const bool *dense, uint32_t seed, int32_t cluster,
                 uint32_t *frontier)
{
    uint32_t count = 0, place = 0;
    struct search search;

    frontier[count++] = seed;
    while (count) {
        begin_search(tree, point_at(tree, frontier[--count]), &search);
        while (next_neighbour(tree, &search, &place)) {
            claim(tree, place, cluster);
            if (dense[tree->order[place]])
                frontier[count++] = tree->order[place];
        }
    }
}

bool density_cluster(const struct density_input *input, int32_t *labels, uint32_t *cluster_count)
{
    const size_t room = (size_t)input->count + 1;
    struct tree tree = {.input = input,
                        .order = calloc(room, sizeof *tree.order),
                        .unclaimed = calloc(room, sizeof *tree.unclaimed)};
    uint32_t *const frontier = calloc(room, sizeof *frontier);
    bool *const dense = calloc(room, sizeof *dense);
    const bool ok = tree.order && tree.unclaimed && frontier && dense;

    tree.labels = labels;
    *cluster_count = 0;
    if (ok)
        build(&tree);
    for (uint32_t i = 0; ok && i < input->count; i++)
        dense[i] = is_dense(&tree, i);
    for (uint32_t i = 0; ok && i < input->count; i++)
        if (dense[i] && labels[i] == DENSITY_NOISE)
            grow(&tree, dense, i, (int32_t)(*cluster_count)++, frontier);
    free(dense);
    free(frontier);
    free(tree.unclaimed);
    free(tree.order);
    return ok;
}
