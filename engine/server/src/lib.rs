//! Puts an Ashlar engine in front of people and their tools: the PostgreSQL wire, HTTP and the explorer page.
//!
//! It is a shell over the library's public API. Each account has a [`Session`](ashlar_cube::Session), and whatever
//! its clients ask about data is asked of that session, so roles and limits hold here as they do in a program.
//!
//! ```
//! use ashlar_server::{Account, Server};
//!
//! let engine = ashlar_cube::Engine::builder().open()?;
//! let server = Server::builder(engine.session())
//!     .with_account(Account::new("ana", "a long password"))
//!     .with_http("127.0.0.1:0".parse()?)
//!     .start()?;
//! assert!(server.url().is_some_and(|url| url.starts_with("http://127.0.0.1:")));
//! server.stop();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod account;
mod builder;
mod error;
mod http;
mod postgres;
mod server;
mod tls;
mod upkeep;
mod users;
mod work;

pub use account::Account;
pub use builder::ServerBuilder;
pub use error::StartError;
pub use server::Server;
