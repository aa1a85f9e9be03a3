//! Reads SQL text, within limits that keep every later recursion shallow.

use cofferdam_sdk::{Type, Unit};
use sqlparser::ast::{DataType, Expr};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::calendar::interval;
use crate::cast::{cast, to_numeric};
use crate::functions;
use crate::term::{Planned, Term};

/// How deep brackets, calls and casts may nest.
pub const MAX_NESTING: usize = 64;
/// The parser builds `a + b + c` without recursion, but the tree is as deep as the chain is long.
const MAX_OPERATORS: usize = 2000;

pub fn too_deep() -> String {
    "the expression nests too deeply; compute a part of it in an earlier `set` entry".into()
}

pub fn parse(source: &str) -> Planned<Expr> {
    let dialect = PostgreSqlDialect {};
    let invalid = |error| match error {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
            let message = message.replace(": EOF", ": the end").replace("Expected:", "expected");
            let message = message.replace("found:", "found").replace(" at Line: 1, Column:", " at character");
            format!("the expression is not valid SQL: {message}")
        }
    };
    let tokens = Tokenizer::new(&dialect, source).tokenize_with_location().map_err(|error| invalid(error.into()))?;
    check_size(tokens.iter().map(|it| &it.token).filter(|token| !matches!(token, Token::Whitespace(_))))?;
    let mut parser = Parser::new(&dialect).with_recursion_limit(MAX_NESTING + 8).with_tokens_with_locations(tokens);
    let expr = parser.parse_expr().map_err(invalid)?;
    match parser.peek_token() {
        rest if rest.token == Token::EOF => Ok(expr),
        rest => parser.expected("an operator or the end", rest).map_err(invalid),
    }
}

fn check_size<'a>(tokens: impl Iterator<Item = &'a Token>) -> Planned<()> {
    let (mut operators, mut open, mut operand_next) = (0, 0_usize, true);
    for token in tokens {
        let keyword = if let Token::Word(word) = token { Some(word.keyword) } else { None };
        match (token, keyword) {
            (_, Some(Keyword::SELECT)) => return Err("subqueries are not supported".into()),
            (Token::LParen, _) | (_, Some(Keyword::CASE)) => open += 1,
            (Token::RParen, _) | (_, Some(Keyword::END)) => open = open.saturating_sub(1),
            (Token::Number(..) | Token::SingleQuotedString(_) | Token::Comma, _) => {}
            (_, Some(Keyword::NoKeyword | Keyword::WHEN | Keyword::THEN)) => {}
            // A sign, or a column whose name happens to be a keyword.
            (Token::Minus | Token::Word(_), _) if operand_next => {}
            _ => operators += 1,
        }
        operand_next = *token == Token::Comma || matches!(keyword, Some(Keyword::AND | Keyword::OR | Keyword::WHEN));
        if open > MAX_NESTING {
            return Err(too_deep());
        }
    }
    if operators > MAX_OPERATORS {
        return Err(format!("the expression has over {MAX_OPERATORS} operators; use IN, or several `set` entries"));
    }
    Ok(())
}

/// Casts to a type as SQL names it. Where a name is both PostgreSQL's and cofferdam's, it is PostgreSQL's.
pub fn cast_to_named(term: Term, data_type: &DataType, lenient: bool) -> Planned {
    let written = data_type.to_string().to_lowercase();
    let written = written.trim_matches('"');
    let (name, size) = written.split_once('(').map_or((written, None), |(name, size)| (name, Some(size)));
    let ty = match (name, size) {
        ("smallint" | "int2", None) => Type::Int16,
        ("int" | "integer" | "int4", None) => Type::Int32,
        ("int8", None) => Type::Int64,
        ("real" | "float4", None) => Type::Float32,
        ("double precision" | "float8", None) => Type::Float64,
        ("numeric" | "decimal", None) => return to_numeric(term, lenient),
        ("varchar" | "character varying", None) => Type::String,
        ("varchar" | "character varying", Some(length)) => {
            let length = Term::number(length.trim_end_matches(')'))?;
            return functions::call("left", vec![cast(term, &Type::String, lenient)?, length]);
        }
        ("bytea", None) => Type::Binary,
        ("jsonb", None) => Type::Json,
        ("time without time zone", None) => Type::Time(Unit::Micros),
        ("timestamp without time zone", None) => Type::Timestamp(Unit::Micros),
        ("timestamp with time zone", None) => Type::TimestampTz(Unit::Micros),
        ("interval", None) => match term.known_text().map(interval::literal) {
            Some(Ok(interval)) => return Ok(interval),
            _ if interval::has_months(&term.ty) => return Ok(term),
            _ => Type::Duration(Unit::Micros),
        },
        _ => written.parse()?,
    };
    cast(term, &ty, lenient)
}
