#ifndef ZOOPARITY_SERVER_WEB_FORMS_DROPPED_FILES_H_
#define ZOOPARITY_SERVER_WEB_FORMS_DROPPED_FILES_H_

#include <cstdint>
#include <memory>
#include <string>

#include "server/engine/request/fields.h"
#include "server/runs/chunk_store.h"
#include "server/web/http/messages.h"

// The files that a user drops on the form. Each is uploaded on its own, and the form then names it.

namespace zooparity {

inline constexpr int kMostDroppedFiles = 2000;

// Stores one file of `length` bytes, unless that is past the limit on uploads. It answers with
// JSON: `upload` for the form, and `is_photo`.
absl::StatusOr<std::unique_ptr<Receiver>> ReceiveFile(int64_t length, ChunkStore& chunks);

// The form's name for the files of a field. Each value is "UPLOAD PATH".
std::string FilesName(const RequestField& field);

// Enters the files that were dropped on `field` among the request's uploads, and sets the field to
// the main one. The others are those that go with it, such as a model's external data. Photos
// become one RecordIO file. Returns whether there were any.
absl::StatusOr<bool> TakeDroppedFiles(const UrlFields& form, const RequestField& field,
                                      ChunkStore& chunks, v1::Comparison& request);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_FORMS_DROPPED_FILES_H_
