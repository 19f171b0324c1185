#ifndef ZOOPARITY_SERVER_API_MISSING_FILES_H_
#define ZOOPARITY_SERVER_API_MISSING_FILES_H_

#include "server/runs/request_files.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// The files of an uploaded ONNX model's external data that are not among the uploads. It names none
// for any other model, nor for one that cannot be read: SubmitRun says what is wrong with that.
v1::MissingFiles MissingFilesOf(const v1::Comparison& request, const FileSources& sources);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_API_MISSING_FILES_H_
