// Fetches the credentials of the machine's IAM role, from version 2 of the EC2 metadata service.
#pragma once

#include "stage/s3/profile.hpp"

namespace cistern::stage::s3 {

/// Asks the service at `endpoint`. Blocks. The credentials are good for at least five minutes.
Result<Credentials> fetch_instance_credentials(const std::string& endpoint);

}  // namespace cistern::stage::s3
