/* Density-based clustering (DBSCAN). Pure and deterministic. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { DENSITY_NOISE = -1 };

/* Two points are neighbours if they are within radius on every axis. A point with at least
 * min_points neighbours, itself included, puts them all in its cluster. */
struct density_input {
    const double *coordinates; /* count rows of dimensions finite values */
    uint32_t count, dimensions;
    double radius;
    uint32_t min_points;
};

/* Gives each point its cluster, or DENSITY_NOISE. Clusters are numbered from 0 in the order of
 * their first dense points, and a point on the edge of two goes to the first. False when out of
 * memory. */
bool density_cluster(const struct density_input *input, int32_t *labels, uint32_t *cluster_count);
