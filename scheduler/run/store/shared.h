/* The store, for those who must allow for other processes on its directory.
 *
 * A shelf keeps what is no tensor apart from an owner's names: "ann.models" is ann's shelf
 * ".models". It serves wherever an owner does, and counts against that owner's quota.
 * Given a shelf alone, store_list has that shelf of every owner, in order of owner and name. */
#pragma once

#include "scheduler/run/store/store.h"

/* Takes in what other processes have acknowledged, now rather than at the next poll. It costs one
 * small read when that is nothing. Pinning a missing name, and every write, does this itself. */
void store_look(Store *store);

/* As store_commit. Unless `expected` is NULL, it is STATUS_CONFLICT if that pinned version has been
 * replaced or deleted. `sequence` is set if any item persists. */
Status store_commit_if(Store *store, const StoredTensor *expected, const char *owner,
                       const StoreItem *items, int count, uint64_t *sequence, Error *error);

/* Deletes the name of a pinned version on disk; STATUS_CONFLICT if it has another version now. */
Status store_delete_version(Store *store, StoredTensor *stored, Error *error);

/* The number of the commit that put it on disk, which is the same in every process; else 0. */
uint64_t stored_sequence(const StoredTensor *stored);
const char *stored_owner(const StoredTensor *stored);

/* It grows whenever any shelf changes. */
uint64_t store_shelf_changes(const Store *store);

/* Adds to the error for a missing name that a damaged file may have held it, if there is one. */
void store_mention_damage(const Store *store, Error *error);
