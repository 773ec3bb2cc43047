//! What chat models send, and what they and MCP clients are handed.
